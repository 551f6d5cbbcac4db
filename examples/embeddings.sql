-- Train a classifier on stored pgvector embeddings, then index its output. Needs pgvector 0.5 or later.
--
--     make psql ARGS='-f examples/embeddings.sql'
--
-- It replaces the tables documents and document_outputs, the views documents_train and documents_test, and the
-- model topic_model.

\set ON_ERROR_STOP on
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS plpython3u;
CREATE EXTENSION IF NOT EXISTS pgkeras;
CREATE EXTENSION IF NOT EXISTS vector;
DROP VIEW IF EXISTS documents_train, documents_test;
DROP TABLE IF EXISTS documents, document_outputs;

-- Hashed word counts stand in for an embedding model, so that the example downloads nothing.
CREATE OR REPLACE FUNCTION pg_temp.embed(body text) RETURNS vector LANGUAGE sql AS $$
    SELECT array_agg(coalesce(count, 0)::real ORDER BY slot)::vector
    FROM generate_series(0, 511) slot
    LEFT JOIN (SELECT hashtext(word) & 511 AS slot, count(*)
               FROM regexp_split_to_table(lower(body), '[\s_]+') word GROUP BY 1) words USING (slot)
$$;

-- The documents are the server's own descriptions of its functions. The topic is the kind of value each returns.
CREATE TABLE documents (id serial PRIMARY KEY, body text, topic text, embedding vector(512));
INSERT INTO documents (body, topic, embedding)
SELECT body, topic, pg_temp.embed(body)
FROM (SELECT DISTINCT p.proname || ': ' || d.description AS body, kinds.topic
      FROM pg_proc p
      JOIN pg_description d ON d.objoid = p.oid AND d.classoid = 'pg_proc'::regclass
      JOIN pg_type t ON t.oid = p.prorettype
      JOIN (VALUES ('B', 'boolean'), ('N', 'number'), ('S', 'string'), ('D', 'time'), ('G', 'geometry'))
           kinds (category, topic) ON kinds.category = t.typcategory::text
      WHERE p.pronamespace = 'pg_catalog'::regnamespace) described
ORDER BY body, topic;

CREATE VIEW documents_train AS SELECT * FROM documents WHERE id % 5 <> 0;
CREATE VIEW documents_test AS SELECT * FROM documents WHERE id % 5 = 0;
RESET client_min_messages;

SELECT jsonb_pretty(madlib_fit('documents_train', 'topic_model', 'topic',
                               features := ARRAY['embedding'], epochs := 10, replace := true)) AS fit;
SELECT * FROM madlib_evaluate('topic_model', 'documents_test');

-- The network's output is a vector too, with one number for each topic. A model can be retrained, so its output
-- is stored and then indexed; an index on the call itself would go stale.
CREATE TABLE document_outputs AS
SELECT id, body, madlib_predict_raw('topic_model', d)::vector(5) AS output FROM documents d;
CREATE INDEX ON document_outputs USING hnsw (output vector_l2_ops);
ANALYZE document_outputs;

-- The documents that the model reads most like a new one.
SELECT body
FROM document_outputs
ORDER BY output <-> (SELECT madlib_predict_raw('topic_model', new)::vector
                     FROM (SELECT pg_temp.embed('convert timestamp to date') AS embedding) new)
LIMIT 5;
