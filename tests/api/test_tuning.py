"""Trials, validation_by and cross-validation."""

import re

import pytest

from tests.support import fits
from tests.support.watching import PATIENCE, running, wait_until

LINE = {"architecture": [], "optimizer": "Adam(learning_rate=0.1)", "epochs": 3, "batch_size": 64}


@pytest.fixture(scope="module", autouse=True)
def _table(db):
    """`level` is 0 but for the last tenth of the days, and `bonus` is a different constant in each shop."""
    db.run("""CREATE TABLE sales AS
              SELECT *, 3 * x + cos(i * 7) / 10 AS plain, x + 100 * (i > 540)::int AS level,
                     50.0 * (i % 10) + x AS bonus
              FROM (SELECT i, sin(i) AS x, date '2024-01-01' + (i - 1) / 3 AS day, 'shop ' || i % 10 AS shop
                    FROM generate_series(1, 600) i) made""")
    db.run("CREATE VIEW signs AS SELECT i, x, x > 0.6 AS high FROM sales")
    db.run("CREATE VIEW slow AS SELECT * FROM signs WHERE pg_sleep(i / 10.0) IS NOT NULL")
    fits.fit(db, "signs", "sign", "high", search='{"learning_rate": [0.2]}', **LINE)


def folds(db, model, metric, count=2):
    query = "SELECT fold, value FROM madlib_cross_validate(%s, 'sales', %s) WHERE metric = %s"
    found = dict(db.rows(query, [model, count, metric]))
    assert list(found) == list(range(1, count + 1))
    return list(found.values())


def test_trials_start_from_the_default_give_poor_ones_up_and_keep_the_best(db):
    slow = {"features": ["x"], "architecture": [], "optimizer": "SGD(learning_rate=0.002)", "epochs": 8}
    plain = fits.fit(db, "sales", "untuned", "plain", validation_split=0.2, **slow)
    search = '{"learning_rate": [1e-7, 0.1, 10]}'
    result = fits.fit(db, "sales", "tuned", "plain", validation_split=0.2, search=search, **slow)
    assert fits.notices(db, "only 4 different settings") and len(fits.notices(db, " of 4 (learning_rate")) == 4
    trials = {row["learning_rate"]: row for row in db.dicts("SELECT * FROM madlib_trials('tuned')")}
    assert trials[0.002]["trial"] == 1 and trials[0.002]["loss"] == pytest.approx(plain["validation_metrics"]["loss"])
    assert (trials[1e-7]["outcome"], trials[1e-7]["epochs"]) == ("given up", 2)
    assert trials[10]["outcome"] in ("diverged", "given up") and trials[0.1]["outcome"] == "finished"
    assert [rate for rate, row in trials.items() if row["chosen"]] == [0.1]
    assert result["best_trial"] == trials[0.1]["trial"]

    fast = {**slow, "optimizer": "SGD(learning_rate=0.1)"}
    assert fits.fit(db, "sales", "alone", "plain", validation_split=0.2, **fast)["metrics"] == result["metrics"]
    assert fits.weights(db, "tuned") == fits.weights(db, "alone")
    assert db.rows("SELECT * FROM madlib_trials('alone')") == []


def test_the_best_trials_of_the_default_network_make_one_model(db):
    arguments = {"features": ["x", "shop"], "epochs": 1, "batch_size": 64, "optimizer": "Adam(learning_rate=0.0005)"}
    result = fits.fit(db, "sales", "pooled", "plain", validation_table="sales", trials=2, **arguments)
    trials = db.dicts("SELECT * FROM madlib_trials('pooled') ORDER BY loss")
    assert [row["chosen"] for row in trials] == [True, True] and result["best_trial"] == trials[0]["trial"]
    loss = result["validation_metrics"]["loss"]
    assert loss <= (trials[0]["loss"] + trials[1]["loss"]) / 2  # As the squared error of any mean is.
    assert loss != pytest.approx(trials[0]["loss"], rel=1e-3)
    errors = "SELECT avg(abs(madlib_predict('pooled', s)::float8 - plain)) FROM sales s"
    assert db.value(errors) == pytest.approx(result["validation_metrics"]["mae"], rel=1e-4)
    assert fits.fit(db, "sales", "pooled", "plain", warm_start=True, epochs=3)["metrics"]["loss"] < loss


def test_rows_held_out_only_for_the_trials_are_trained_on_at_the_end(db):
    rates = '{"learning_rate": [0.2]}'
    result = fits.fit(db, "sales", "refitted", "level", features=["x"], validation_by="day", search=rates, **LINE)
    assert result["validation_metrics"]["mae"] > 95
    mean = db.value("SELECT avg(prediction::float8) FROM madlib_score('refitted', 'sales', 'i')")
    assert fits.notices(db, "once more") and mean == pytest.approx(0, abs=100) and abs(mean) > 0.5


def test_those_rows_have_not_drifted(db):
    rates = '{"learning_rate": [0.2]}'
    fits.fit(db, "sales", "dated", "plain", features=["day"], validation_by="day", search=rates, **LINE)
    assert db.rows("SELECT unseen, verdict FROM madlib_drift('dated', 'sales')") == [(0, "stable")]


def test_a_date_holds_out_the_latest_rows_and_folds_go_forward(db):
    arguments = {"features": ["x"], "validation_by": "day", "encoding": '{"level": "number"}', **LINE}
    result = fits.fit(db, "sales", "by_day", "level", **arguments)
    assert (result["rows"], result["validation_rows"]) == (540, 60)
    assert result["metrics"]["mae"] < 1 and result["validation_metrics"]["mae"] == pytest.approx(100, abs=1)
    assert fits.fit(db, "sales", "by_day", "level", warm_start=True, epochs=1)["validation_rows"] == 60
    assert db.error("SELECT madlib_cross_validate('by_day', 'sales')").sqlstate == "55000"
    fits.fit(db, "sales", "by_day", "level", replace=True, **arguments)
    early, late = folds(db, "by_day", "mae")
    assert early < 1 and late == pytest.approx(100 * 60 / 198, abs=1.5)


def test_groups_stay_whole_and_encodings_are_learnt_in_each_fold(db):
    arguments = {"features": ["x", "shop"], **LINE, "epochs": 10}
    result = fits.fit(db, "sales", "by_shop", "bonus", validation_by="shop", validation_split=0.3, **arguments)
    assert result["validation_rows"] == 180 and fits.features(db, "by_shop")["shop"]["untrained"] == []
    assert result["metrics"]["r2"] > 0.95 and max(folds(db, "by_shop", "r2")) < 0.2
    error = db.error("SELECT madlib_cross_validate('by_shop', 'sales', 11)")
    assert 'too few different values of "shop"' in error.message_primary


def test_folds_share_the_classes_and_nothing_changes(db):
    before = fits.relations(db), db.rows("SELECT m::text FROM sign m")
    db.notices.clear()
    rows = db.rows("SELECT * FROM madlib_cross_validate('sign', 'signs', 2)")
    assert before == (fits.relations(db), db.rows("SELECT m::text FROM sign m"))
    assert [text[:11] for text in fits.notices(db)] == ["fold 1 of 2", "fold 2 of 2"]
    assert [metric for fold, metric, _ in rows if fold == 2] == list(fits.evaluate(db, "sign", "signs"))
    first, second = (value for _, metric, value in rows if metric == "baseline_accuracy")
    assert first == pytest.approx(second, abs=1.01 / 300)
    assert all(value > 0.99 for _, metric, value in rows if metric == "auc")
    assert db.error("BEGIN READ ONLY; SELECT madlib_cross_validate('sign', 'signs')").sqlstate == "25006"


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        ("madlib_cross_validate('sign', 'signs', 100)", "pgkeras fold [0-9]+/100, trial ./2, epoch ./3"),
        ("madlib_drift('sign', 'slow')", "pgkeras measuring drift"),
        ("madlib_roc('sign', 'slow')", "pgkeras scoring"),
    ],
)
def test_long_work_shows_its_progress_and_can_be_cancelled(db, connect, call, shown):
    observer, before = connect(), fits.relations(db)
    status = f"SELECT application_name FROM pg_stat_activity WHERE pid = {db.connection.info.backend_pid}"
    with running(db, f"SELECT * FROM {call}") as statement:
        wait_until(lambda: statement.done() or re.match(shown, observer.value(status)))
        db.connection.cancel()
        assert statement.result(PATIENCE).pgcode == "57014"
    assert fits.relations(db) == before and not observer.value(status).startswith("pgkeras")


def test_progress_shows_after_a_block_that_was_never_left(db, connect):
    """Greenplum leaves one when a cancel jumps over Python's frames."""
    other = connect()
    other.value("SELECT count(*) FROM madlib_describe('sign')")
    other.run(
        """DO LANGUAGE plpython3u $$
from pgkeras.db.session import unpolled
GD["block"] = unpolled(True)
GD["block"].__enter__()
$$"""
    )
    status = f"SELECT application_name FROM pg_stat_activity WHERE pid = {other.connection.info.backend_pid}"
    with running(other, "SELECT * FROM madlib_roc('sign', 'slow')"):
        wait_until(lambda: db.value(status) == "pgkeras scoring")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"trials": 0}, "trials must be at least 1"),
        ({"trials": 201}, "above the limit of 200"),
        ({"search": "[]"}, "must be a JSON object"),
        ({"search": '{"unit": [8]}'}, "not a setting"),
        ({"search": '{"units": [8.5]}'}, "whole numbers above 0"),
        ({"search": '{"learning_rate": {"min": 0, "max": 1}}'}, "numbers above 0"),
        ({"search": '{"learning_rate": {"min": 2, "max": 1}}'}, "above its max"),
        ({"search": '{"units": [8]}', "trials": 1}, "at least 2 trials"),
        ({"trials": 2, "warm_start": True}, "cannot have trials"),
        ({"trials": 2, "validation_split": 0}, "trials need validation rows"),
        ({"validation_by": "plain"}, "cannot also be validation_by"),
        ({"validation_by": "dya"}, 'column "dya" does not exist'),
        ({"validation_by": "day", "validation_table": "sales"}, "cannot both be given"),
        ({"task": "anomaly"}, "target must be NULL"),
    ],
)
def test_bad_arguments(db, arguments, words):
    assert words in fits.refusal(db, "sales", "plain", **arguments).message_primary
