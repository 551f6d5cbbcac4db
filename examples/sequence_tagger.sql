-- Give each word of a sentence a tag:
--
--     psql -f examples/sequence_tagger.sql
--
-- It replaces the tables sentences and sentences_test, and the model tagging_model. The rows are made up: words 0 to 2
-- are titles, the word after a title is a person, and the word before word 3 is otherwise a place.

DROP TABLE IF EXISTS sentences, sentences_test;
CREATE TABLE sentences AS
SELECT id, array_agg(word ORDER BY step) AS words, array_agg(tag ORDER BY step) AS tags
FROM (
    SELECT *, CASE WHEN word < 3 THEN 'title' WHEN lag(word) OVER in_order < 3 THEN 'person'
                   WHEN lead(word) OVER in_order = 3 THEN 'place' ELSE 'other' END AS tag
    FROM (
        SELECT id, step, (hashint4(100 * id + step) & 65535) % 20 AS word
        FROM generate_series(1, 2000) id, generate_series(1, 14) step WHERE step <= 3 + id % 12
    ) words WINDOW in_order AS (PARTITION BY id ORDER BY step)
) tagged GROUP BY id;
CREATE TABLE sentences_test AS SELECT * FROM sentences WHERE id > 1500;
DELETE FROM sentences WHERE id > 1500;

-- The layers return a sequence, and tags has a label for each of its steps.
SELECT madlib_fit('sentences', 'tagging_model', 'tags', features := '{words}', replace := true,
    architecture := '[
        {"class_name": "Embedding", "config": {"input_dim": 20, "output_dim": 8}},
        {"class_name": "Bidirectional",
         "config": {"layer": {"class_name": "GRU", "config": {"units": 16, "return_sequences": true}}}}]',
    optimizer := 'Adam(0.01)', epochs := 5);

SELECT * FROM madlib_evaluate('tagging_model', 'sentences_test');
SELECT madlib_predict('tagging_model', ARRAY[1, 17, 9, 12, 3])::text[] AS tags;
