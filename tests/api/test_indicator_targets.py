"""Arrays of 0 and 1 as a target: one-hot rows are classes, and multi-hot rows are labels by position."""

import pytest

from tests.support import fits
from tests.support.networks import layer, sequential
from tests.support.soak import soak_only

ARGUMENTS = {"features": ["a", "b"], "epochs": 10, **fits.LINEAR}


@pytest.fixture(scope="module", autouse=True)
def _models(db):
    db.run("""CREATE TABLE points AS SELECT i AS id, c, cos(2 * c) + sin(7 * i) / 5 AS a, sin(2 * c) AS b,
                  ARRAY[(c = 0)::int, (c = 1)::int, (c = 2)::int, 0] AS one,
                  ARRAY[(c > 0)::int, (c < 2)::int, (c = 0)::int] AS some_of
              FROM (SELECT i, i % 3 AS c FROM generate_series(1, 150) i) numbered""")
    fits.fit(db, "points", "chooser", "one", loss="categorical_crossentropy", class_weight="balanced", **ARGUMENTS)
    fits.fit(db, "points", "tagger", "some_of", loss="binary_crossentropy", **ARGUMENTS)


def test_a_one_hot_row_is_the_class_at_its_position(db):
    assert fits.predicted_table(db, "chooser", "points") == db.column("SELECT c FROM points ORDER BY id")
    assert db.rows("SELECT * FROM madlib_confusion('chooser', 'points')") == [(c, c, 50) for c in "012"]
    assert sorted(db.value("SELECT madlib_predict_proba('chooser', p) FROM points p WHERE id = 1")) == [*"0123"]


@pytest.mark.parametrize("sql_type", ["int[]", "real[]", "numeric(2, 1)[]"])
def test_accuracy_counts_the_position_in_any_type_of_array(db, sql_type):
    db.run(f"""BEGIN; CREATE VIEW spoilt AS
               SELECT a, b, (CASE WHEN id <= 45 THEN '{{0,0,0,1}}' ELSE one END)::{sql_type} AS one FROM points""")
    assert fits.evaluate(db, "chooser", "spoilt")["accuracy"] == pytest.approx(0.7)


def test_one_hot_rows_train_on(db):
    db.run("BEGIN")
    assert fits.fit(db, "points", "chooser", "one", warm_start=True, epochs=1)["metrics"]["accuracy"] == 1


@soak_only
def test_one_hot_rows_are_classes_unless_the_call_says_otherwise(db):
    arguments = {**ARGUMENTS, "epochs": 1, "replace": True}
    for more, task in ({}, "classification"), ({"loss": "mse"}, "regression"), ({"task": "regression"}, "regression"):
        assert fits.fit(db, "points", "other", "one", **arguments, **more)["task"] == task


def test_a_multi_hot_row_comes_back_as_one(db):
    actual = db.column("SELECT some_of FROM points ORDER BY id")
    assert fits.predicted_table(db, "tagger", "points") == actual
    assert db.column("SELECT madlib_predict('tagger', p)::int[] FROM points p ORDER BY id") == actual
    db.run("CREATE VIEW turned AS SELECT a, b, ARRAY[some_of[2], some_of[1], some_of[3]] AS some_of FROM points")
    assert fits.evaluate(db, "tagger", "turned")["accuracy"] == pytest.approx(1 / 3)
    assert db.value("SELECT max(true_positives) FROM madlib_roc('tagger', 'points', '2')") == 50


@pytest.mark.parametrize(
    ("model", "column", "message"),
    [
        ("chooser", "one[1:3] AS one", "[4]"),
        ("tagger", "ARRAY[0, NULL, 1] AS some_of", "NULL"),
        ("tagger", "ARRAY[0, 2, 1] AS some_of", "only 0 and 1"),
    ],
)
def test_an_evaluation_refuses_other_arrays(db, model, column, message):
    db.run(f"BEGIN; CREATE VIEW odd AS SELECT a, b, {column} FROM points")
    assert message in db.error("SELECT madlib_evaluate(%s, 'odd')", [model]).message_primary


@pytest.mark.parametrize("row", ["{2,0,0,0}", "{1,1,0,0}", "{0,0,0,0}"])
def test_a_row_that_is_not_one_hot_is_refused_by_whatever_reads_the_target(db, row):
    db.run(f"""CREATE OR REPLACE VIEW slipped AS
               SELECT a, b, CASE id WHEN 7 THEN '{row}' WHEN 8 THEN NULL ELSE one END AS one FROM points""")
    for call in "evaluate('chooser', 'slipped')", "confusion('chooser', 'slipped')", "roc('chooser', 'slipped', '1')":
        error = db.error(f"SELECT * FROM madlib_{call}")
        assert error.sqlstate == "22000" and "should hold one-hot arrays" in error.message_primary
    assert "one-hot" in fits.refusal(db, "slipped", "one", model="chooser", warm_start=True).message_primary


def test_a_fit_counts_the_rows_that_are_not_one_hot_by_their_fault(db):
    db.run("""CREATE VIEW flawed AS SELECT a, CASE WHEN id <= 2 THEN '{1,NULL,0,0}' WHEN id <= 5 THEN '{0,0,0,0}'
                  WHEN id = 6 THEN '{0,2,0,0}' WHEN id <= 10 THEN '{1,0,1,0}' ELSE one END AS one,
                  CASE id WHEN 1 THEN '{0,0,0,0}' ELSE one END AS gappy FROM points""")
    error = fits.refusal(db, "flawed", "one", features=["a"], loss="categorical_crossentropy")
    assert error.message_primary.endswith(
        "2 rows with a NULL element and 1 row with a value other than 0 and 1 "
        "and 4 rows with more than one 1 and 3 rows with no 1"
    )
    assert "sigmoid" not in error.message_hint
    softmax = sequential([1], layer("Dense", units=4, activation="softmax"))
    error = fits.refusal(db, "flawed", "gappy", features=["a"], architecture=softmax, task="classification")
    assert error.message_primary.endswith("1 row with no 1")


def test_arrays_that_are_nearly_one_hot_are_refused(db):
    db.run("""CREATE VIEW nearly AS SELECT a, b, CASE id WHEN 1 THEN '{0,0,0,0}' ELSE one END AS gappy,
                  CASE id WHEN 1 THEN '{0,1}' ELSE one END AS ragged, ARRAY[0.25, a] AS soft FROM points""")
    arguments = {"features": ["a"], "loss": "categorical_crossentropy"}
    assert "1 row with no 1" in fits.refusal(db, "nearly", "gappy", **arguments).message_primary
    assert "may have any number" in fits.refusal(db, "points", "some_of", **arguments).message_primary
    assert "of one length" in fits.refusal(db, "nearly", "ragged", **arguments).message_primary
    assert "only 0 and 1" in fits.refusal(db, "nearly", "soft", **arguments).message_hint
