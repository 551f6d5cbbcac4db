"""An array of numbers is a regression on several values, and an array of texts is a set of labels."""

import numpy as np
import pytest
from sklearn import metrics

from tests.support import fits

TAGS = ["NULL", 'a "b", c', "high"]


@pytest.fixture(scope="module", autouse=True)
def _models(db):
    db.run("""CREATE TABLE points AS SELECT i AS id, sin(i) AS a, cos(3 * i) AS b,
                  ARRAY[5e4 + 900 * sin(i), 0.01 * cos(3 * i) + 0.001 * sin(7 * i)]::real[] AS place,
                  array_remove(ARRAY[CASE WHEN sin(i) > 0 THEN 'high' END, CASE WHEN cos(3 * i) > 0.5 THEN 'NULL' END,
                                     CASE WHEN sin(i) + cos(3 * i) < -0.3 THEN 'a "b", c' END], NULL) AS tags
              FROM generate_series(1, 300) i""")
    fits.fit(db, "points", "placer", "place", features=["a", "b"], epochs=12, shards=2, **fits.LINEAR)
    fits.fit(
        db, "points", "tagger", "tags", features=["a", "b"], epochs=12, shards=2, metrics=["Recall"], **fits.LINEAR
    )


def by_row(db, model, sql_type):
    return db.column(f"SELECT madlib_predict(%s, p)::{sql_type} FROM points p ORDER BY id", [model])


def test_numbers_come_back_in_their_own_units(db):
    actual, predicted = np.array(db.column("SELECT place FROM points ORDER BY id")), by_row(db, "placer", "float8[]")
    assert np.array(fits.predicted_table(db, "placer", "points")) == pytest.approx(
        np.array(predicted), rel=1e-5, abs=1e-8
    )
    scores = fits.evaluate(db, "placer", "points")
    expected = metrics.r2_score(actual, predicted, multioutput="variance_weighted")
    assert scores["r2"] == pytest.approx(expected, abs=1e-5) and metrics.r2_score(actual, predicted) > 0.98
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(actual, predicted), rel=1e-3)
    assert scores["rmse"] == pytest.approx(metrics.mean_squared_error(actual, predicted) ** 0.5, rel=1e-3)
    assert db.error("SELECT madlib_predict_proba('placer', p) FROM points p").sqlstate == "42809"


def test_an_element_that_hardly_varies_hardly_counts_in_r2(db):
    db.run("CREATE VIEW quiet AS SELECT a, b, ARRAY[place[1], (id = 1)::int * 1e-6] AS place FROM points")
    assert fits.evaluate(db, "placer", "quiet")["r2"] > 0.98


@pytest.mark.parametrize(
    ("elements", "sql_type"),
    [
        ("1798761600 + i / 4.0, 1798761600 + i / 8.0", "float8[]"),
        ("1e9 + i % 12, i * 0.001, -5", "numeric[]"),
        ("1798761600 + i, 7", "int[]"),
    ],
)
def test_a_target_keeps_the_digits_that_real_would_lose(db, elements, sql_type):
    db.run(f"""BEGIN; SET LOCAL extra_float_digits = 3; CREATE TABLE fine AS
               SELECT i AS id, i / 240.0::float8 AS a, ARRAY[{elements}]::{sql_type} AS y
               FROM generate_series(1, 240) i""")
    fits.fit(db, "fine", "exact", "y", features=["a"], epochs=12, shards=2, **fits.LINEAR)
    actual = np.array(db.column("SELECT y::float8[] FROM fine ORDER BY id"))
    predicted, scores = np.array(fits.predicted_table(db, "exact", "fine")), fits.evaluate(db, "exact", "fine")
    assert scores["rmse"] == pytest.approx(metrics.mean_squared_error(actual, predicted) ** 0.5, rel=1e-3, abs=1e-4)
    expected = metrics.r2_score(actual, predicted, multioutput="variance_weighted")
    assert scores["r2"] == pytest.approx(expected, abs=1e-4) and expected > (-0.2 if "%" in elements else 0.98)


def test_a_model_of_reals_is_evaluated_on_every_digit_of_a_wider_type(db):
    errors = []
    for first in "50000", "50000.0015":  # The two are the same real.
        db.run(f"CREATE OR REPLACE VIEW level AS SELECT a, b, ARRAY[{first}, 0.0] AS place FROM points WHERE a > 0.5")
        errors.append(fits.evaluate(db, "placer", "level")["mae"])
    assert errors[0] - errors[1] == pytest.approx(0.0015 / 2, rel=0.1)


@pytest.mark.parametrize(
    ("row", "fault"), [("{1,NULL}", "NULL element"), ("{1,2,3}", "[3]"), ("{{1,2}}", "[1, 2]"), ("{1,NaN}", "NaN")]
)
def test_an_evaluation_names_the_fault_of_a_float8_array(db, row, fault):
    db.run(f"BEGIN; CREATE VIEW bad AS SELECT a, b, CASE id WHEN 9 THEN '{row}' ELSE ARRAY[a, b] END place FROM points")
    assert fault in db.error("SELECT madlib_evaluate('placer', 'bad')").message_primary


def test_labels_come_back_as_a_set(db):
    predicted = by_row(db, "tagger", "text[]")
    assert fits.predicted_table(db, "tagger", "points") == predicted and [] in predicted
    assert fits.predicted_table(db, "tagger", "points", "prediction::text") == by_row(db, "tagger", "text")
    probabilities = db.column("SELECT madlib_predict_proba('tagger', p) FROM points p ORDER BY id")
    assert [[tag for tag in TAGS if each[tag] > 0.5] for each in probabilities] == predicted

    actual = db.column("SELECT tags FROM points ORDER BY id")
    truths, answers = (np.array([np.isin(TAGS, tags) for tags in sets]) for sets in (actual, predicted))
    scores = fits.evaluate(db, "tagger", "points")
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truths, answers)) and scores["accuracy"] > 0.9
    for average in "macro", "micro":
        assert scores[f"{average}_f1"] == pytest.approx(metrics.f1_score(truths, answers, average=average))
    assert scores["Recall"] == pytest.approx(metrics.recall_score(truths, answers, average="micro"))


def test_a_new_label_is_named(db):
    db.run("CREATE VIEW retagged AS SELECT a, b, tags || 'fresh'::text AS tags FROM points")
    fits.evaluate(db, "tagger", "retagged")
    assert any('"tags" has values that training never saw' in text and "fresh" in text for text in fits.notices(db))
    assert "fresh" in fits.refusal(db, "retagged", "tags", model="tagger", warm_start=True).message_primary


@pytest.mark.parametrize(("model", "target"), [("placer", "place"), ("tagger", "tags")])
def test_they_survive_an_export_and_train_on(db, model, target):
    db.run("SELECT madlib_import('copy', madlib_export(%s), replace := true)", [model])
    assert by_row(db, "copy", "text") == by_row(db, model, "text")
    fits.fit(db, "points", "copy", target, warm_start=True, epochs=5, optimizer="SGD(learning_rate=0.01)")
    assert fits.evaluate(db, "copy", "points")["loss"] < fits.evaluate(db, model, "points")["loss"]


def test_what_cannot_be_such_a_target_is_refused(db):
    db.run("CREATE VIEW grids AS SELECT a, '{}'::real[] AS grid, '{}'::text[] AS none FROM points")
    assert "empty arrays" in fits.refusal(db, "grids", "grid").message_primary
    assert "no label" in fits.refusal(db, "grids", "none").message_primary
    assert "any number" in fits.refusal(db, "points", "tags", loss="categorical_crossentropy").message_primary
    assert "set of labels" in fits.refusal(db, "points", "tags", class_weight="balanced").message_primary


def test_an_imported_network_with_several_numbers_gives_them_all(db, tmp_path):
    import keras

    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    network.save(tmp_path / "pair.keras")
    db.run("SELECT madlib_import('pair', %s, features := '{a,b}')", [(tmp_path / "pair.keras").read_bytes()])
    expected = np.array(network(np.array(db.rows("SELECT a, b FROM points ORDER BY id"))))
    for answers in fits.predicted_table(db, "pair", "points"), by_row(db, "pair", "float8[]"):
        assert np.array(answers) == pytest.approx(expected, abs=1e-5)

    db.run("CREATE VIEW pairs AS SELECT id, a, b, ARRAY[a + b, a - b] AS y, a > 0 AS sign FROM points")
    assert "labels :=" in fits.refusal(db, "pairs", "sign", model="pair", warm_start=True).message_hint
    fits.fit(db, "pairs", "pair", "y", warm_start=True, epochs=20, optimizer="SGD(learning_rate=0.2)", shards=1)
    assert by_row(db, "pair", "real[]")[0] == pytest.approx(db.value("SELECT y FROM pairs WHERE id = 1"), abs=1e-3)
