"""Counts, ids, long tails, bounds and trends as targets."""

import numpy as np
import pytest

from pgkeras.engine.survey import ends
from tests.support import fits
from tests.support.soak import soak_only

QUICK = {**fits.LINEAR, "epochs": 1, "replace": True, "features": ["x"]}


@pytest.fixture(scope="module", autouse=True)
def _table(db):
    random = np.random.default_rng(0)
    x = random.random(900)
    large = np.arange(900) % 150 == 3
    columns = {
        "id int": np.arange(900),
        "x float8": x,
        "thinning int": random.poisson(2 * x),
        "even int": np.arange(900) % 5,
        "mostly_0 int": np.where(np.arange(900) % 10 < 3, np.arange(900) % 10 + 1, 0),
        "wide int": 500 + 13 * (np.arange(900) % 40),
        "profit float8": 20 * x + random.normal(size=900) - large * random.uniform(4000, 9000, 900),
        "share float8": np.minimum(1, 0.2 + 1.3 * x + random.normal(0, 0.05, 900)),
        "growth float8": 3.0 * np.arange(900) + random.normal(0, 20, 900),
    }
    fits.load(db, "t", ", ".join(columns), zip(*(each.tolist() for each in columns.values()), strict=True))


@pytest.mark.parametrize(
    ("column", "name", "arguments", "task"),
    [
        ("thinning", "y", {}, "regression"),
        ("even", "returnCount", {}, "regression"),
        ("even", "late_payments", {}, "regression"),
        ("wide", "price", {}, "regression"),
        ("even", "y", {}, "classification"),
        ("mostly_0", "y", {}, "classification"),
        ("thinning", "fault_type", {}, "classification"),
        ("thinning", "y", {"class_weight": "balanced"}, "classification"),
        ("wide", "shop_id", {}, "classification"),
        ("wide", "category", {}, "classification"),
    ],
)
def test_whole_numbers_count_or_name(db, column, name, arguments, task):
    source = f'SELECT x, {column} AS "{name}" FROM t WHERE id < 600'
    assert fits.fit(db, source, "m", name, **QUICK, **arguments)["task"] == task


def test_a_foreign_key_names_classes(db):
    db.run("""CREATE TABLE sellers (n int PRIMARY KEY); INSERT INTO sellers SELECT DISTINCT wide FROM t;
              CREATE TABLE sold (x float8, seller int REFERENCES sellers); INSERT INTO sold SELECT x, wide FROM t""")
    assert fits.fit(db, "sold", "m", "seller", **QUICK)["task"] == "classification"


def test_an_id_with_too_many_values_is_refused(db):
    assert "task := 'regression'" in fits.refusal(db, "t", "id").message_hint


USUAL = [(float(value), 10.0) for value in range(100, 200)]


@pytest.mark.parametrize(
    ("below", "above", "dropped"),
    [
        ([], [(5e6, 1)], 1),
        ([], [(99999.0, 30)], 1),
        ([(-5000.0, 30)], [], 0),  # A fixed refund is real money.
        ([(-99.0, 30)], [], 1),
        ([(-1.0, 30)], [], 1),
        ([(-9999.0, 3)], [(99998.0, 2), (99999.0, 4)], 3),
        ([], [(4e4, 1), (6e4, 1), (1e12, 1)], 1),
        ([], [(4e4, 1), (6e4, 1)], 0),
        ([], [(25e4, 8)], 0),
        ([], [(999.0, 8)], 0),
    ],
)
def test_only_a_lone_value_or_a_marker_is_an_outlier(below, above, dropped):
    points = [*below, *USUAL, *above]
    kept, _, bounds = ends.split_outliers(points)
    assert len(points) - len(kept) == dropped
    assert bounds is None or [point for point in points if bounds.low <= point[0] <= bounds.high] == kept


def test_a_new_level_in_the_latest_rows_is_no_outlier(db):
    source = "SELECT date '2025-01-01' + id AS day, x, x + 100 * (id >= 810)::int AS y FROM t"
    fits.fit(db, source, "m", "y", **QUICK, validation_by="day")
    assert not fits.notices(db, "far outside")


def test_a_pile_is_a_bound_and_an_ordinary_end_is_not():
    assert ends.piles(USUAL) == (None, None)
    assert ends.piles([(0.0, 50), *USUAL, (240.0, 90)]) == (0, 240)


def test_predictions_add_up_under_a_long_negative_tail(db):
    fits.fit(db, "t", "tail", "profit", features=["x"], validation_split=0, patience=1)
    predicted = db.value("SELECT sum(prediction::float8) FROM madlib_score('tail', 't', 'id')")
    assert predicted == pytest.approx(db.value("SELECT sum(profit) FROM t"), rel=1e-4)


def test_the_metrics_cover_an_outlier_that_the_model_ignores(db):
    source = "SELECT x, CASE WHEN id % 50 = 0 THEN 999999 ELSE x END AS y FROM t"
    result = fits.fit(db, source, "m", "y", **{**QUICK, "epochs": 3}, validation_split=0.2)
    assert min(result["metrics"]["mae"], result["validation_metrics"]["mae"]) > 15000
    assert fits.evaluate(db, "m", "SELECT x, x AS y FROM t")["r2"] > 0.99


def test_neither_a_prediction_nor_an_interval_passes_a_pile(db):
    fits.fit(db, "t", "m", "share", **{**QUICK, "epochs": 3}, validation_split=0.2)
    query = (
        "SELECT max(madlib_predict('m', t)::float8), max(upper(madlib_predict_interval('m', t))) FROM t WHERE x > 0.9"
    )
    assert db.rows(query) == [(1, 1)]
    error = db.value("SELECT avg(abs(madlib_predict('m', t)::float8 - share)) FROM t")
    assert fits.evaluate(db, "m", "t")["mae"] == pytest.approx(error, rel=1e-4)


@pytest.mark.parametrize("network", [fits.LINEAR, pytest.param({}, marks=soak_only)], ids=["linear", "default"])
def test_an_interval_widens_beyond_the_range_of_a_feature_that_matters(db, network):
    fits.fit(db, "t", "grown", "growth", features=["id", "x"], epochs=8, validation_split=0.2, replace=True, **network)

    def interval(step, x):
        return db.value("SELECT madlib_predict_interval('grown', %s)", [f'{{"id": {step}, "x": {x}}}'])

    usual, unrelated = (float(each.upper - each.lower) for each in (interval(450, 0.5), interval(450, 1.3)))
    assert usual < 200 and unrelated < 1.5 * usual
    assert interval(2000, 0.5).upper - interval(2000, 0.5).lower > 6 * (2000 - 900)
    assert all(3 * step in interval(step, 0.5) for step in (-2000, 1000, 1500, 9000))
