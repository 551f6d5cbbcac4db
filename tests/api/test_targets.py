"""Labels and numbers to predict, and the metrics and tables that come of them."""

import numpy as np
import pytest
from sklearn import metrics

from tests.support import fits

LABELS = ["NULL", "", "None", "it's", "a,b", "{x}", "é", "猫"]


@pytest.fixture(scope="module")
def odd(db):
    """A model of awkward labels that gets every row right. Gives the fit's result and its notices."""
    rows = [(number, f"key {number % 9}", [*LABELS, None][number % 9]) for number in range(90)]
    fits.load(db, "odd", "id integer, x text, y text", rows)
    db.notices.clear()
    return fits.fit(db, "odd", "odd_model", "y", epochs=12, **fits.LINEAR), fits.notices(db)


def test_awkward_labels_come_back_as_stored(db, odd):
    db.run("CREATE VIEW labelled AS SELECT * FROM odd WHERE y IS NOT NULL")
    labels = db.column("SELECT y FROM labelled ORDER BY id")
    assert db.column("SELECT madlib_predict('odd_model', r) FROM labelled r ORDER BY id") == labels
    assert fits.predicted_table(db, "odd_model", "labelled") == labels
    probabilities = db.value("""SELECT madlib_predict_proba('odd_model', '{"x": "key 7"}')""")
    assert sorted(probabilities) == sorted(LABELS) and max(probabilities, key=probabilities.get) == "猫"
    assert sum(probabilities.values()) == pytest.approx(1)
    assert fits.predicted_table(db, "odd_model", "labelled", "probability")[7] == pytest.approx(probabilities["猫"])


def test_null_targets_are_skipped_and_counted(db, odd):
    result, notices = odd
    assert (result["task"], result["rows"], result["features"]) == ("classification", 80, ["x"])
    assert f'skipped 10 rows of {db.schema}.odd where "y" is NULL' in notices
    assert 'classification of "y" into 8 classes, with 80 rows' in notices


@pytest.mark.parametrize(
    ("sql_type", "labels"),
    [
        ("integer", ["1", "10", "2"]),
        ("boolean", ["true", "false"]),
        ("size", ["small", "big", "it's huge"]),
        ("character(5)", ["ab", "abcde", " a"]),
        ("numeric", ["1.0", "1.00", "-2"]),
        ("real", ["1234567", "1234568", "0.1", "0.12345679"]),
        ("double precision", ["1000000000000001", "0.30000000000000004", "0.3"]),
        ("timestamp with time zone", ["2024-01-31 09:30:00.5+02", "1999-12-31 23:00-08"]),
    ],
)
def test_labels_keep_their_type(db, sql_type, labels):
    db.run(
        "DROP TABLE IF EXISTS typed; DROP TYPE IF EXISTS size; CREATE TYPE size AS ENUM ('small', 'big', 'it''s huge')"
    )
    rows = [(number, f"key {number % len(labels)}", labels[number % len(labels)]) for number in range(12)]
    fits.load(db, "typed", f"id integer, x text, y {sql_type}", rows)
    fits.fit(
        db,
        "typed",
        "typed_model",
        "y",
        task="classification" if sql_type in ("real", "double precision") else None,
        architecture=[],
        optimizer="SGD(learning_rate=2)",
        epochs=3,
        batch_size=2,
        replace=True,
    )
    db.run("BEGIN; SET LOCAL TimeZone = 'Asia/Tokyo'; SET LOCAL DateStyle = German")
    assert db.value("SELECT madlib_predict_table('typed_model', 'typed', 'answers', 'id')") == 12
    column = (
        "SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'answers'::regclass AND attnum = 2"
    )
    assert db.value(column) == sql_type
    agreement = """SELECT prediction = y, prediction::text = madlib_predict('typed_model', t)
                   FROM typed t JOIN answers USING (id)"""
    assert db.rows(agreement) == [(True, True)] * 12
    assert fits.evaluate(db, "typed_model", "typed")["accuracy"] == 1
    db.run("ROLLBACK")


def by_hand(db, source):
    """Each row's label, its predicted label, and the probability of the first."""
    query = f"SELECT y, madlib_predict('odd_model', r), madlib_predict_proba('odd_model', r) FROM {source} r"
    rows = db.rows(query)
    return [row[0] for row in rows], [row[1] for row in rows], [row[2][row[0]] for row in rows if row[0] in row[2]]


def test_evaluation_of_a_table_with_fewer_classes_and_other_columns(db, odd):
    rows = [("猫", 1, "key 7"), ("猫", 2, "key 6"), ("é", 3, "key 6"), ("None", 4, "key 2"), ("None", 5, "unseen")]
    fits.load(db, "fewer", "y varchar(9), extra integer, x text", rows)
    actual, predicted, probabilities = by_hand(db, "fewer")
    scores = fits.evaluate(db, "odd_model", "fewer")
    assert fits.notices(db) == ["column \"x\" has values that training never saw, such as 'unseen', in 1 row"]
    assert list(scores) == [
        "loss",
        "accuracy",
        "macro_precision",
        "macro_recall",
        "macro_f1",
        "baseline_accuracy",
        "baseline_loss",
    ]
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(actual, predicted)) and scores["accuracy"] >= 0.6
    assert scores["loss"] == pytest.approx(-np.log(probabilities).mean(), rel=1e-4)
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(actual, predicted, average="macro"))


def test_a_label_that_training_never_saw_counts_as_wrong(db, odd):
    fits.load(db, "unseen", "x text, y text", [("key 0", "NULL"), ("key 1", "new"), ("key 6", "é"), ("key 2", "nil")])
    scores = fits.evaluate(db, "odd_model", "unseen")
    assert scores["accuracy"] == 0.5
    assert scores["loss"] == pytest.approx(-np.log(by_hand(db, "unseen")[2]).mean(), rel=1e-4)
    assert len(fits.notices(db, "2 rows with a label that training never saw")) == 1


def test_duplicate_and_null_ids_get_a_row_each(db, odd):
    rows = [("a", "key 0"), ("a", "key 2"), ("a", "key 2"), (None, "key 3"), (None, "key 4")]
    fits.load(db, "requests", '"Request Id" text, x text', rows)
    assert db.value("SELECT madlib_predict_table('odd_model', 'requests', 'replies', 'Request Id')") == 5
    assert not fits.notices(db)
    replies = db.rows('SELECT "Request Id", prediction FROM replies')
    assert sorted(replies, key=str) == sorted([(key, LABELS[int(x[-1])]) for key, x in rows], key=str)
    assert db.error("SELECT madlib_predict_table('odd_model', 'requests', 'replies', 'x')").sqlstate == "42P07"


def test_nothing_to_predict_and_nothing_to_evaluate(db, odd):
    db.run("CREATE TABLE no_rows (LIKE odd)")
    assert fits.predicted_table(db, "odd_model", "no_rows") == []
    assert db.value("SELECT madlib_predict('odd_model', NULL::odd)") is None
    assert "is empty" in db.error("SELECT * FROM madlib_evaluate('odd_model', 'no_rows')").message_primary


@pytest.mark.parametrize(
    ("target", "rows", "sqlstate", "words"),
    [
        ("'a'::text", 9, "22000", "\"y\" has only one distinct value, 'a'"),
        ("7", 9, "22000", '"y" has only one distinct value'),
        ("2.5", 9, "22000", '"y" has only one distinct value, 2.5'),
        ("i", 1, "22000", '"y" has only one distinct value'),
        ("i", 0, "22000", "is empty"),
        ("NULL::text", 9, "22000", '"y" is NULL in every row'),
        ("'n' || md5(i::text)", 200, "54000",
         '"y" has 200 distinct values in 200 rows; classes must repeat, and the limit is 1000'),
        ("'c' || i % 1500", 6000, "54000", '"y" has more than 1000 distinct values'),
        ("CASE i WHEN 3 THEN 'Infinity' ELSE i::float8 END", 9, "22000", '"y" holds NaN or infinity'),
        ("ARRAY[i % 2 = 0, true]", 9, "42804", '"y" has type boolean[]'),
    ],
)  # fmt: skip
def test_a_target_with_nothing_to_learn_is_an_error_that_says_why(db, target, rows, sqlstate, words):
    db.run(f"CREATE TABLE poor AS SELECT sin(i) AS x, {target} AS y FROM generate_series(1, {rows}) i")
    error = fits.refusal(db, "poor", "y")
    db.run("DROP TABLE poor")
    assert error.sqlstate == sqlstate and words in error.message_primary


@pytest.mark.parametrize("rows", [2, 5])
def test_a_tiny_table_trains_on_every_row(db, rows):
    pets = [(1.5, "cat"), (30, "dog"), (3, "cat"), (25, "dog"), (4, "cat")][:rows]
    fits.load(db, f"pets_{rows}", "weight real, y text", pets)
    result = fits.fit(db, f"pets_{rows}", f"pets_model_{rows}", "y", **({"epochs": 20} if rows == 2 else {}))
    assert (result["rows"], result["validation_metrics"]) == (rows, None)
    assert db.column(f"SELECT madlib_predict('pets_model_{rows}', p) = y FROM pets_{rows} p") == [True] * rows


@pytest.fixture(scope="module")
def _houses(db):
    db.run("""CREATE TABLE houses AS SELECT i AS id, 100 + 60 * sin(i) AS area,
                  (50000 + 3000 * (100 + 60 * sin(i)) + 5000 * cos(7 * i))::integer AS price
              FROM generate_series(1, 3000) i""")


@pytest.mark.usefixtures("_houses")
def test_a_price_is_regression_in_its_own_units(db):
    result = fits.fit(db, "houses", "price_model", "price", epochs=2, metrics=["mape"])
    assert result["task"] == "regression" and fits.notices(db, 'regression on "price"')
    assert float(db.value("""SELECT madlib_predict('price_model', '{"area": 100}')""")) == pytest.approx(
        350e3, rel=0.03
    )
    actual, predicted = (
        db.column("SELECT price FROM houses ORDER BY id"),
        fits.predicted_table(db, "price_model", "houses"),
    )
    scores = fits.evaluate(db, "price_model", "houses")
    assert list(scores) == ["loss", "mae", "rmse", "r2", "mape", "baseline_rmse"]
    expected = [
        metrics.mean_absolute_error(actual, predicted),
        metrics.root_mean_squared_error(actual, predicted),
        metrics.r2_score(actual, predicted),
        100 * metrics.mean_absolute_percentage_error(actual, predicted),
    ]
    assert list(scores.values())[1:-1] == pytest.approx(expected, rel=1e-4)
    assert set(fits.predicted_table(db, "price_model", "houses", "probability")) == {None}
    assert db.error("SELECT madlib_predict_proba('price_model', h) FROM houses h").sqlstate == "42809"


def one_unit(activation):
    return {"class_name": "Sequential", "config": {"layers": [
        {"class_name": "Dense", "config": {"units": 1, "activation": activation, "bias_initializer": "ones"}}
    ]}}  # fmt: skip


@pytest.mark.usefixtures("_houses")
@pytest.mark.parametrize(
    ("target", "arguments"),
    [
        ("price", {"architecture": one_unit("relu")}),
        ("price / 6e5", {"architecture": one_unit("sigmoid")}),
        ("price", {"loss": "poisson", "architecture": []}),
    ],
    ids=["relu", "sigmoid", "poisson"],
)
def test_an_output_or_a_loss_for_positive_numbers_reaches_the_whole_range(db, target, arguments):
    db.run(f"DROP VIEW IF EXISTS positive; CREATE VIEW positive AS SELECT area, {target} AS y FROM houses")
    fits.fit(db, "positive", "positive_model", "y", optimizer="Adam(lr=0.03)", epochs=6, replace=True, **arguments)
    assert fits.evaluate(db, "positive_model", "positive")["r2"] > 0.95


def test_an_answer_beyond_float8_is_an_error_in_every_form(db):
    db.run(
        "CREATE TABLE vast AS SELECT i AS id, i % 7 AS x, (i % 7 * 1e300)::float8 AS y FROM generate_series(1, 70) i"
    )
    fits.fit(db, "vast", "vast_model", "y", task="regression", epochs=1, **fits.LINEAR)
    db.run("CREATE TABLE far AS SELECT 1 AS id, 1e20 AS x")
    for call in "madlib_predict('vast_model', f) FROM far f", "madlib_predict_table('vast_model', 'far', 'out', 'id')":
        assert "output is NaN or infinite" in db.error(f"SELECT {call}").message_primary
