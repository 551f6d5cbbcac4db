"""Forecasts that add up, and series that shift, close, peak or accumulate. worker/test_series_methods has variants."""

import numpy as np
import pytest

from tests.support import fits
from tests.support.pages import only, run_page
from tests.support.series import WEEKLY, by_series, column, fit, table

DAY = "date '2024-01-01' + i"


def luck(key="''"):
    """Return SQL for a number from 0 to 1 that depends only on the key and on i."""
    return f"(('x' || left(md5({key} || '/' || i), 4))::bit(16)::int / 65535.0)"


def test_the_forecasting_page(db):
    db.notices.clear()
    results = run_page(db, "docs/forecasting.md")
    assert "a step of 1 day, and a season of 7 steps" in fits.notices(db, "forecasting")[0]
    totals = only(results, "AS four_weeks")
    usual = dict(db.rows("SELECT item, 28 * sum(quantity) / 181.0 FROM orders GROUP BY item"))
    assert dict(totals) == pytest.approx({item: float(total) for item, total in usual.items()}, rel=0.25)
    assert abs(dict(only(results, "madlib_evaluate"))["bias"]) < 0.1
    promoted = dict(only(results, "GROUP BY promotion"))
    assert 1.4 < promoted[True] / promoted[False] < 2.6


def test_a_yearly_wave_is_followed_after_less_than_three_years(db):
    table(db, f"SELECT {DAY} AS t, 3 + 10 * sin(i / 58.13) + 6 * ({luck()} - 0.5) AS y FROM generate_series(0, 829) i")
    assert fit(db, "s", horizon=100)["seasons"] == [365]
    assert column(db, "forecast") == pytest.approx(3 + 10 * np.sin(np.arange(830, 930) / 58.13), abs=2.5)


def test_the_forecast_is_the_mean_unless_the_median_is_asked_for(db):
    days = "generate_series(0, 89) i, generate_series(1, 11) k"
    table(db, f"SELECT k, {DAY} AS t, 4 * ({luck('k')} < 0.2)::int AS y FROM {days}")
    fit(db, "s", horizon=14, series=["k"])
    means, medians = (
        np.array([rows for _, rows in sorted(by_series(db, statistic=each).items())]) for each in (None, " Median")
    )
    assert means[:, :, 0].mean() == pytest.approx(db.value("SELECT avg(y)::float8 FROM s"), rel=0.15)
    assert (medians[:, :, 0] == 0).all() and (medians[:, :, 1:] == means[:, :, 1:]).all()
    db.run("SELECT madlib_forecast_table('m', 's', 'medians', statistic := 'median')")
    assert db.value("SELECT max(forecast) FROM medians") == 0
    error = db.error("SELECT * FROM madlib_forecast('m', 's', statistic := 'mode')")
    assert error.sqlstate == "22023" and "'mean' or 'median', not 'mode'" in error.message_primary


def test_a_level_that_shifted_three_days_ago_is_followed(db):
    value = f"(30 + {WEEKLY} + {luck()}) * CASE WHEN i < 117 THEN 1 ELSE 0.5 END"
    table(
        db,
        f"SELECT {DAY} AS t, CASE WHEN i < 120 THEN {value} END AS y, {value} AS later FROM generate_series(0, 126) i",
    )
    fit(db, "s", horizon=7)
    expected = db.column("SELECT later::float8 FROM s WHERE y IS NULL ORDER BY t")
    assert column(db, "forecast") == pytest.approx(expected, rel=0.08)


def test_a_shop_sells_nothing_when_closed_even_if_it_never_was_before(db):
    days = "generate_series(0, 106) i, generate_series(1, 2) k"
    hours = f"SELECT k, i, CASE WHEN i = 102 OR k = 1 AND i % 9 = 0 THEN 0 ELSE 8 END AS hours FROM {days}"
    sales = f"CASE WHEN i < 100 THEN sign(hours) * ({WEEKLY} + {luck('k')}) END"
    table(db, f"SELECT k, {DAY} AS t, hours, {sales} AS y FROM ({hours}) days")
    fit(db, "s", horizon=7, series=["k"], features=["hours"])
    for rows in by_series(db).values():
        assert rows[2] == [0, 0, 0] and rows[1][0] == pytest.approx(13.5, rel=0.1)


def test_demand_rises_in_both_heat_and_cold(db):
    days = f"SELECT i, 2 + 30 * {luck()} AS degrees FROM generate_series(0, 209) i"
    value = "50 + (degrees - 17) ^ 2 / 4"
    table(db, f"SELECT {DAY} AS t, degrees, CASE WHEN i < 200 THEN {value} END AS y, {value} AS later FROM ({days}) d")
    fit(db, "s", horizon=10, features=["degrees"])
    expected = db.column("SELECT later::float8 FROM s WHERE y IS NULL ORDER BY t")
    assert column(db, "forecast") == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize(("step", "steps", "peak"), [("1 day", 768, "02-14"), ("1 month", 48, "09-01")])
def test_a_yearly_peak_is_no_outlier(db, step, steps, peak):
    times = f"SELECT i, (date '2024-01-01' + i * interval '{step}')::date AS t FROM generate_series(0, {steps - 1}) i"
    table(
        db,
        f"SELECT t, (10 + {luck()}) * CASE to_char(t, 'MM-DD') WHEN '{peak}' THEN 50 ELSE 1 END AS y FROM ({times}) d",
    )
    db.notices.clear()
    fit(db, "s", horizon=10)
    found = dict(db.rows("SELECT to_char(at, 'MM-DD'), forecast FROM madlib_forecast('m', 's')"))
    assert found.pop(peak) == pytest.approx(525, rel=0.15) and max(found.values()) < 15
    assert not fits.notices(db, "outlier")


def test_a_short_running_total_never_falls(db):
    gain = f"round(9 * {luck()}) * (i % 7 < 5)::int"
    table(db, f"SELECT {DAY} AS t, sum({gain}) OVER (ORDER BY i) AS y FROM generate_series(0, 39) i")
    fit(db, "s", horizon=14)
    last = db.value("SELECT max(y)::float8 FROM s")
    for name in "forecast", "lower", "upper":
        assert min(np.diff([last, *column(db, name)])) >= 0
    assert column(db, "forecast")[-1] - last == pytest.approx(45, rel=0.35)
    assert "never falls" in db.value("SELECT details FROM madlib_describe('m') WHERE part = 'target'")
