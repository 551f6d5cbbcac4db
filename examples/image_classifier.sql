-- Train a convolutional classifier on image files. From the top of the checkout, with a subfolder for each label:
--
--     pgkeras load-images pictures FOLDER -d "$(make -s db)"
--     make psql ARGS='-f examples/image_classifier.sql'
--
-- It replaces the views pictures_train and pictures_test, and the models pictures_own and pictures_default.

\set ON_ERROR_STOP on
SET client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS plpython3u;
CREATE EXTENSION IF NOT EXISTS pgkeras;

CREATE OR REPLACE VIEW pictures_train AS SELECT * FROM pictures WHERE md5(image) < 'c';
CREATE OR REPLACE VIEW pictures_test AS SELECT * FROM pictures WHERE md5(image) >= 'c';

-- The fit adds the input and the output layer. Because of Rescaling, the network gets pixels from 0 to 255.
SELECT madlib_fit('pictures_train', 'pictures_own', 'label', epochs := 15, replace := true, architecture := '[
    {"class_name": "Rescaling",          "config": {"scale": 0.00392}},
    {"class_name": "RandomTranslation",  "config": {"height_factor": 0.1, "width_factor": 0.1}},
    {"class_name": "Conv2D",             "config": {"filters": 16, "kernel_size": 3, "activation": "relu"}},
    {"class_name": "MaxPooling2D",       "config": {"pool_size": 2}},
    {"class_name": "Conv2D",             "config": {"filters": 32, "kernel_size": 3, "activation": "relu"}},
    {"class_name": "Flatten",            "config": {}},
    {"class_name": "Dropout",            "config": {"rate": 0.3}}
]');
SELECT * FROM madlib_evaluate('pictures_own', 'pictures_test');

-- With no architecture, the fit chooses the layers, the augmentation and the learning rate's schedule.
SELECT madlib_fit('pictures_train', 'pictures_default', 'label', epochs := 15, replace := true);
SELECT * FROM madlib_evaluate('pictures_default', 'pictures_test');

SELECT path, label, madlib_predict('pictures_default', p) AS predicted FROM pictures_test p ORDER BY md5(path) LIMIT 5;
