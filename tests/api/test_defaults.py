"""With no arguments, madlib_fit does well on real tables, and what it stores is a plain Keras model."""

import json

import numpy as np
import pytest

from pgkeras.spec import serialiser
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
    vectorizer = Vectorizer(serialiser.load(Encoding, db.value("SELECT encoding FROM species_model")))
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


def test_a_default_fit_ends_on_all_the_rows_and_a_warm_start_goes_on_from_its_best_epoch(db):
    db.run("CREATE TABLE waves AS SELECT sin(i) AS x, sin(i) + cos(7 * i) > 0 AS y FROM generate_series(1, 150) i")
    result = fits.fit(db, "waves", "finished", "y", patience=2)
    fits.fit(db, "waves", "stopped", "y", patience=2, validation_split=0.2)
    assert (result["rows"], result["validation_rows"]) == (120, 30)
    assert fits.history(db, "finished", "validation") == fits.history(db, "stopped", "validation")
    assert fits.weights(db, "finished") != fits.weights(db, "stopped")

    for model in "finished", "stopped":
        fits.fit(db, "waves", model, "y", warm_start=True, epochs=1, validation_split=0.2)
    assert fits.weights(db, "finished") == fits.weights(db, "stopped")


@pytest.mark.parametrize(("target", "least", "most"), [("x", 0.98, 1.02), ("noise", 0.4, 0.8)])
def test_adaptive_weight_decay_shrinks_only_a_model_of_noise(db, target, least, most):
    """A constant decay of this size would cut both slopes from 1 to 0.57. A fifth of the second target follows x."""
    targets = {"x": "sin(i)", "noise": "sin(i) + 2 * sin(7.3 * i)"}
    db.run(f"CREATE TABLE of_{target} AS SELECT sin(i) AS x, {targets[target]} AS y FROM generate_series(1, 400) i")
    optimizer = "SGD(learning_rate=0.05, weight_decay=1.5, adaptive_weight_decay=True)"
    fits.fit(db, f"of_{target}", "shrunk", "y", architecture=[], optimizer=optimizer, epochs=15, replace=True)
    assert least < db.value("""SELECT madlib_predict('shrunk', '{"x": 1}'::json)::float8""") < most


def test_a_new_key_is_no_extreme_amount(db):
    db.run("""CREATE TABLE visits AS SELECT i % 30 AS shop_id, i % 31 AS size, NULL::integer AS unused,
              i % 30 + i % 31 + sin(i) AS y FROM generate_series(1, 300) i""")
    assert fits.fit(db, "visits", "by_shop", "y", epochs=2)["features"] == ["shop_id", "size"]

    def predicted(shop_id, size):
        return db.value("SELECT madlib_predict('by_shop', %s::json)", [json.dumps({"shop_id": shop_id, "size": size})])

    assert predicted(40, 5) == predicted(4000, 5)
    assert predicted(5, 40) != predicted(5, 4000)
