-- Classify sequences of ids that differ in length, with a bidirectional LSTM:
--
--     psql -f examples/bidirectional_lstm.sql
--
-- It replaces the tables sessions and sessions_test, and the model buying_model. The rows are made up: a session has
-- 4 to 19 clicks on 12 pages, and ends in a purchase if it visits page 1 after its last visit to page 2.

DROP TABLE IF EXISTS sessions, sessions_test;
CREATE TABLE sessions AS
SELECT id, array_agg(page ORDER BY step) AS clicks,
       max(step * (page = 1)::int) > max(step * (page = 2)::int) AS bought
FROM (
    SELECT id, step, (hashint4(100 * id + step) & 65535) % 12 AS page
    FROM generate_series(1, 2500) id, generate_series(1, 19) step WHERE step <= 4 + id % 16
) clicks GROUP BY id;
CREATE TABLE sessions_test AS SELECT * FROM sessions WHERE id > 2000;
DELETE FROM sessions WHERE id > 2000;

-- pgkeras pads and masks the arrays, so 0 is an id like any other.
SELECT madlib_fit('sessions', 'buying_model', 'bought', features := '{clicks}', replace := true,
    architecture := '[
        {"class_name": "Embedding", "config": {"input_dim": 12, "output_dim": 8}},
        {"class_name": "Bidirectional", "config": {"layer": {"class_name": "LSTM", "config": {"units": 16}}}}]',
    optimizer := 'Adam(0.01)', epochs := 5);

SELECT * FROM madlib_evaluate('buying_model', 'sessions_test');
SELECT madlib_predict_proba('buying_model', ARRAY[7, 2, 0, 1, 5]);
