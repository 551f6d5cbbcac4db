"""Row weights, class weights, and the probability of one label."""

import numpy as np
import pytest

from tests.support import fits

QUICK = {**fits.LINEAR, "epochs": 3, "batch_size": 64}


@pytest.fixture(scope="module", autouse=True)
def _models(db):
    """`repeated` has each row of `t` as many times as its weight says."""
    db.run("""CREATE TABLE t AS
              SELECT id, sin(id) AS x, id % 4 AS w, sin(id) + cos(id * 7) > 0.9 AS hit, sin(id) + 5 * (id % 4) AS rate,
                     ARRAY[CASE WHEN sin(id) > cos(id * 3) THEN 'up' ELSE 'down' END] AS tags
              FROM generate_series(1, 400) id""")
    db.run(
        "CREATE TABLE repeated AS SELECT id, x, 1 AS w, hit, rate, tags FROM t, generate_series(1, 3) n WHERE n <= w"
    )
    for target, metrics in ("hit", ["Recall", "AUC", "F1Score"]), ("rate", ["mape"]), ("tags", ["Precision"]):
        fits.fit(db, "t", target, target, features=["x"], weights="w", metrics=metrics, **{**QUICK, "epochs": 8})


@pytest.mark.parametrize("model", ["hit", "rate", "tags"])
def test_a_weight_counts_as_so_many_copies_in_every_metric(db, model):
    assert fits.evaluate(db, model, "t") == pytest.approx(fits.evaluate(db, model, "repeated"), rel=1e-4)


def test_thresholds_are_weighted_too(db):
    query = "SELECT precision, recall, false_positive_rate, f1 FROM madlib_roc('hit', %s)"
    assert np.array(db.rows(query, ["t"])) == pytest.approx(np.array(db.rows(query, ["repeated"])))


def test_training_is_weighted_whatever_the_unit_and_the_weight_is_no_feature(db):
    result = fits.fit(
        db, "SELECT x, rate, w / 1024.0 AS w FROM t", "small", "rate", weights="w", **{**QUICK, "epochs": 8}
    )
    assert result["features"] == ["x"]
    for model in "rate", "small":
        assert db.value("""SELECT madlib_predict(%s, '{"x": 0}'::json)::float8""", [model]) == pytest.approx(
            35 / 3, abs=0.6
        )
    assert result["metrics"]["rmse"] == pytest.approx(5 * (5 / 9) ** 0.5, rel=0.1)


def test_folds_and_warm_starts_keep_the_weights(db):
    errors = db.column("SELECT value FROM madlib_cross_validate('rate', 't', 2) WHERE metric = 'baseline_rmse'")
    assert errors == pytest.approx([3.8, 3.8], abs=0.4)
    assert fits.fit(db, "t", "rate", "rate", warm_start=True, epochs=1)["metrics"]["rmse"] < 4.5
    assert db.column("SELECT name FROM madlib_describe('rate') WHERE part = 'weight'") == ["w"]
    assert db.value("SELECT count(*) FROM madlib_drift('rate', 'SELECT x FROM t')") == 1
    assert db.value("SELECT count(*) FROM madlib_importance('rate', 't')") == 1


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        ("w - 1", "negative"),
        ("nullif(w, 2)", "is NULL"),
        ("0", "is 0 in every"),
        ("hit", "expects a number"),
        ("1e308", "above the limit"),
        ("CASE id WHEN 7 THEN 1e308 ELSE 1 END", "above the limit"),
    ],
)
def test_a_bad_weight_is_refused(db, weight, message):
    error = fits.refusal(db, f"SELECT x, rate, {weight} AS w FROM t", "rate", weights="w", **QUICK)
    assert message in error.message_primary and '"w"' in error.message_primary


@pytest.mark.parametrize("weight", ["1e30", "1e-300", "CASE WHEN id % 50 = 7 THEN 1e30 ELSE 1 END"])
def test_extreme_weights_within_the_limit_give_finite_metrics(db, weight):
    source = f"SELECT x, rate, ({weight})::float8 AS w FROM t"
    result = fits.fit(db, source, "extreme", "rate", weights="w", replace=True, validation_split=0.3, **QUICK)
    assert 0 < result["validation_metrics"]["rmse"] < 20 and 0 < fits.evaluate(db, "extreme", source)["loss"] < 400


def test_class_weights_move_the_label_and_leave_the_probabilities(db):
    fits.fit(db, "t", "plain", "hit", features=["x"], **QUICK)
    fits.fit(db, "t", "wary", "hit", features=["x"], class_weight='{"true": 4}', metrics=["Recall"], **QUICK)
    query = "SELECT prediction::boolean, probability FROM madlib_score(%s, 't', 'id', label := 'true') ORDER BY id::int"
    plain, wary = (np.array(db.rows(query, [model])) for model in ("plain", "wary"))
    assert wary[:, 1] == pytest.approx(plain[:, 1])
    assert (plain[:, 0] == (plain[:, 1] > 0.5)).all() and (wary[:, 0] == (wary[:, 1] > 0.2)).all()
    hit = np.array(db.column("SELECT hit FROM t ORDER BY id"))
    assert fits.evaluate(db, "wary", "t")["Recall"] == pytest.approx(wary[hit, 0].mean())


@pytest.mark.parametrize(("model", "label"), [("hit", "false"), ("tags", "up")])
def test_a_table_gets_the_probability_of_one_label(db, model, label):
    db.run(
        "SELECT madlib_predict_table(%s, 't', %s, 'id', probabilities := true, label := %s)",
        [model, label + "s", label],
    )
    differences = db.column(f"SELECT probability - (probabilities ->> %s)::float8 FROM {label}s", [label])
    assert differences == pytest.approx([0] * 400)


@pytest.mark.parametrize(("model", "detail"), [("hit", "Its labels are"), ("rate", "It predicts a number")])
def test_an_unknown_label_is_refused(db, model, detail):
    assert detail in db.error("SELECT madlib_score(%s, 't', 'id', label := 'yes')", [model]).message_detail
