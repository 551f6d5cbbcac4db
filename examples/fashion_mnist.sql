-- Classify 28 x 28 pictures of clothing, stored as real[]. From the top of the checkout:
--
--     sudo apt-get install dataset-fashion-mnist
--     make psql ARGS='-f examples/fashion_mnist.sql'
--
-- It replaces the tables fashion_train and fashion_test, and the models fashion_dense and fashion_conv.
--
-- Fashion-MNIST is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research (MIT licence).

\set ON_ERROR_STOP on
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS plpython3u;
CREATE EXTENSION IF NOT EXISTS pgkeras;
DROP TABLE IF EXISTS fashion_train, fashion_test;

CREATE TABLE fashion_train (id integer PRIMARY KEY, image real[] NOT NULL, label text NOT NULL);
CREATE TABLE fashion_test (LIKE fashion_train INCLUDING ALL);
\copy fashion_train FROM PROGRAM 'python3 examples/fashion_mnist_rows.py train'
\copy fashion_test FROM PROGRAM 'python3 examples/fashion_mnist_rows.py t10k'
RESET client_min_messages;
\timing on

-- The architecture lists the hidden layers. The input and the output layer follow from the data.
SELECT madlib_fit('fashion_train', 'fashion_dense', 'label', epochs := 5, replace := true, architecture := '[
    {"class_name": "Dense", "config": {"units": 128, "activation": "relu"}}
]');
SELECT * FROM madlib_evaluate('fashion_dense', 'fashion_test');

SELECT madlib_fit('fashion_train', 'fashion_conv', 'label', epochs := 3, replace := true, architecture := '[
    {"class_name": "Reshape",      "config": {"target_shape": [28, 28, 1]}},
    {"class_name": "Conv2D",       "config": {"filters": 16, "kernel_size": 3, "activation": "relu"}},
    {"class_name": "MaxPooling2D", "config": {"pool_size": 2}},
    {"class_name": "Conv2D",       "config": {"filters": 32, "kernel_size": 3, "activation": "relu"}},
    {"class_name": "MaxPooling2D", "config": {"pool_size": 2}},
    {"class_name": "Flatten",      "config": {}},
    {"class_name": "Dense",        "config": {"units": 64, "activation": "relu"}}
]');
SELECT * FROM madlib_evaluate('fashion_conv', 'fashion_test');

SELECT id, label, madlib_predict('fashion_conv', image) AS predicted FROM fashion_test WHERE id <= 10 ORDER BY id;
