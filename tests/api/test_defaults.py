"""With no arguments, madlib_fit does well on real tables, and what it stores is a plain Keras model."""

import json

import numpy as np
import pytest

from pgkeras.spec import records
from pgkeras.spec.encoding import Encoding
from pgkeras.worker.data.json_rows import RowReader
from pgkeras.worker.data.vectorizer import Vectorizer
from tests.support import datasets, fits
from tests.support.networks import assign_flat


@pytest.fixture(scope="module")
def penguins(db):
    fits.fit(db, "train", "species_model", datasets.load_split(db, "penguins", seed=0))
    db.run("CREATE TABLE birds AS SELECT row_number() OVER () AS id, * FROM test")


@pytest.mark.usefixtures("penguins")
def test_penguins(db):
    assert fits.evaluate(db, "species_model", "birds")["accuracy"] >= 0.95


@pytest.mark.usefixtures("penguins")
def test_a_new_connection_predicts_in_every_form_as_plain_keras_does(db, connect):
    import keras

    network = keras.models.model_from_json(json.dumps(db.value("SELECT model_arch FROM species_model")))
    assign_flat(network.weights, np.frombuffer(fits.weights(db, "species_model"), "f4"))
    vectorizer = Vectorizer(records.load(Encoding, db.value("SELECT encoding FROM species_model")))
    birds = db.column("SELECT row_to_json(b)::text FROM birds b ORDER BY id")
    reader = RowReader(vectorizer.features)
    rows = [[each.copy() for each in vectorizer.inputs_of_row(reader.read(bird.encode()))] for bird in birds]
    expected = np.array(network([np.concatenate(each) for each in zip(*rows, strict=True)]))
    species = ["Adelie", "Chinstrap", "Gentoo"]
    labels = [species[position] for position in expected.argmax(axis=1)]

    new = connect()
    for form in "b", "row_to_json(b)", "row_to_json(b)::jsonb", "row_to_json(b)::text":
        query = f"SELECT madlib_predict{{}}('species_model', {form}) FROM birds b ORDER BY id"
        assert new.column(query.format("")) == labels
        assert np.array(new.column(query.format("_raw"))) == pytest.approx(expected, abs=1e-5)
        probabilities = [[each[name] for name in species] for each in new.column(query.format("_proba"))]
        assert np.array(probabilities) == pytest.approx(expected, abs=1e-5)
    assert fits.predicted_table(new, "species_model", "birds") == labels
    probabilities = fits.predicted_table(new, "species_model", "birds", "probability")
    assert probabilities == pytest.approx(expected.max(axis=1), abs=1e-5)


def test_diabetes_is_level_with_linear_regression(db):
    result = fits.fit(db, "train", "progression", datasets.load_split(db, "diabetes", seed=0))
    assert result["task"] == "regression" and result["validation_rows"] > 0
    assert fits.evaluate(db, "progression", "test")["r2"] >= datasets.linear_regression_r2(db) - 0.05


@pytest.mark.parametrize(("problem", "metric", "least"), [("line", "r2", 0.99), ("circles", "accuracy", 0.95)])
def test_a_small_clean_problem_is_not_smoothed_away(db, problem, metric, least):
    fits.fit(db, "train", problem, datasets.load_split(db, problem, seed=0))
    assert fits.evaluate(db, problem, "test")[metric] >= least
