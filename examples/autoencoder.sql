-- Compress images and restore them, with a convolutional autoencoder:
--
--     psql -f examples/autoencoder.sql
--
-- It replaces the tables spots and spots_test, and the model spot_model. The rows are made up: each is an image of
-- 12 by 12 pixels between 0 and 1, with one blurred spot.

DROP TABLE IF EXISTS spots, spots_test;
CREATE TABLE spots AS
SELECT id, ('{' || string_agg(line, ',' ORDER BY y) || '}')::real[] AS image
FROM (
    SELECT id, y, array_agg(round(exp(-((x - 6.5 - 4 * sin(id)) ^ 2 + (y - 6.5 - 4 * cos(7 * id)) ^ 2) / 8)::numeric, 3)
                            ORDER BY x)::text AS line
    FROM generate_series(1, 1200) id, generate_series(1, 12) y, generate_series(1, 12) x GROUP BY id, y
) lines GROUP BY id;
CREATE TABLE spots_test AS SELECT * FROM spots WHERE id > 1000;
DELETE FROM spots WHERE id > 1000;

-- One column is the feature and the target. Its values lie between 0 and 1, so pgkeras ends the network with a sigmoid
-- for each pixel, and trains it with a cross-entropy.
SELECT madlib_fit('spots', 'spot_model', 'image', features := '{image}', replace := true,
    architecture := '[
        {"class_name": "Conv2D",
         "config": {"filters": 8, "kernel_size": 3, "strides": 2, "padding": "same", "activation": "relu"}},
        {"class_name": "Conv2D", "config": {"filters": 4, "kernel_size": 3, "strides": 2, "padding": "same"}},
        {"class_name": "Conv2DTranspose",
         "config": {"filters": 8, "kernel_size": 3, "strides": 2, "padding": "same", "activation": "relu"}},
        {"class_name": "Conv2DTranspose",
         "config": {"filters": 8, "kernel_size": 3, "strides": 2, "padding": "same", "activation": "relu"}}]',
    optimizer := 'Adam(0.01)', epochs := 15);

SELECT * FROM madlib_evaluate('spot_model', 'spots_test');
SELECT image[6][6], (madlib_predict('spot_model', image)::real[])[6][6] AS restored FROM spots_test ORDER BY id LIMIT 5;
