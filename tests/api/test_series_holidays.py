"""Holidays and days of the month. The tables are too small for a network."""

import pytest

from tests.support import fits
from tests.support.series import by_series, column, fit, refusal, table

NEW_YEAR_AND_MAY = "to_char(t, 'MMDD') IN ('0101', '0501', '1003', '1225', '1226')"
EASTER = "t IN ('2022-04-15', '2022-04-18', '2023-04-07', '2023-04-10', '2024-03-29', '2024-04-01')"
WORKING = f"date_part('isodow', t) < 6 AND NOT ({NEW_YEAR_AND_MAY} OR {EASTER})"


def days(start, end):
    return f"(SELECT date '{start}' + i AS t, i FROM generate_series(0, date '{end}' - date '{start}') i) days"


def test_a_holiday_that_never_has_a_row_gets_no_forecast(db):
    table(db, f"SELECT t, 70 AS y FROM {days('2023-01-02', '2024-03-27')} WHERE {WORKING}")
    fit(db, "s", horizon=4, holidays="de")
    assert column(db, "at::date::text") == ["2024-03-28", "2024-04-02"]
    fit(db, "s", horizon=4)
    assert len(column(db, "at")) == 4


def test_a_working_day_of_the_month_avoids_holidays(db):
    working = f"{days('2022-01-01', '2024-03-31')} WHERE {WORKING}"
    table(db, f"SELECT min(t) AS t, 70 AS y FROM {working} GROUP BY date_trunc('month', t)")
    fit(db, "s", horizon=3, holidays="DE-Berlin")
    assert column(db, "at::date::text") == ["2024-04-02", "2024-05-02", "2024-06-03"]


def test_a_forecast_beyond_the_stored_holidays_is_refused(db):
    table(db, f"SELECT t, 70 AS y FROM {days('2024-02-01', '2024-02-20')}")
    fit(db, "s", horizon=2, holidays="US")
    db.run("UPDATE s SET t = t + 21 * 365")
    assert db.error("SELECT * FROM madlib_forecast('m', 's')").message_detail == "They end in 2044."


@pytest.mark.parametrize("month", ["0001-03", "2200-03", "2100-12"])
def test_a_fit_is_refused_if_the_holidays_of_its_horizon_are_unknown(db, month):
    table(db, f"SELECT t, 70 AS y FROM {days(f'{month}-01', f'{month}-20')}")
    error = refusal(db, "s", horizon=14, holidays="US")
    assert error.sqlstate == "22000" and "holidays of US" in error.message_primary


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"holidays": "Atlantis"}, "no holidays for 'ATLANTIS'"),
        ({"holidays": "XX"}, "no holidays for 'XX'"),
        ({"holidays": ""}, "no holidays for ''"),
        ({"holidays": "US-XX"}, "no holidays for 'US-XX'"),
        ({"holidays": "US", "time_column": "i"}, "holidays need dates"),
    ],
)
def test_bad_holidays_are_refused(db, arguments, words):
    table(db, f"SELECT t, i, 70 AS y FROM {days('2024-02-01', '2024-02-20')}")
    error = refusal(db, "s", horizon=2, **arguments)
    assert error.sqlstate == "22023" and words in error.message_primary


NOISE = "(0.95 + 0.1 * ('x' || left(md5(t::text), 4))::bit(16)::int / 65535.0)"
WEEK = "CASE WHEN date_part('isodow', t) > 5 THEN 60 ELSE 100 END"
DAY_OF_MONTH = "date_part('day', t)"
LAST_FRIDAY = "date_part('isodow', t) = 5 AND date_part('day', t + 3) <= 3"
LAST_WORKING_DAY = f"date_part('isodow', t) < 6 AND (date_part('day', t + 1) = 1 OR {LAST_FRIDAY})"
THANKSGIVING = "t IN ('2022-11-24', '2023-11-23', '2024-11-28')"


def assert_follows(db, rows, mean, cut, tolerance=0.07, **arguments):
    """Fit on noisy values before `cut`, and expect their mean for each step after it."""
    table(db, f"SELECT t, {mean} AS mean, CASE WHEN t < '{cut}' THEN ({mean}) * {NOISE} END AS y FROM {rows}")
    expected = db.column("SELECT mean::float8 FROM s WHERE y IS NULL ORDER BY t")
    fit(db, "s", horizon=len(expected), **arguments)
    notice = fits.notices(db, "forecasting")[0]
    assert column(db, "forecast") == pytest.approx(expected, rel=tolerance, abs=3)
    return notice.partition("allows for ")[2]


@pytest.mark.parametrize(
    ("factor", "found"),
    [
        (f"1 + 2 * ({DAY_OF_MONTH} = 1)::int", "day 1"),
        (f"1 + (date_part('day', t + 1) = 1)::int - 0.5 * ({DAY_OF_MONTH} = 10)::int", "the last day; day 10"),
        (f"1 + 3 * ({LAST_WORKING_DAY})::int", "the last day, or the working day before"),
        ("1 + 3 * (t = '2024-02-07')::int", ""),
    ],
    ids=["first", "last and tenth", "last working day", "one spike"],
)
def test_a_day_of_the_month_has_its_own_level(db, factor, found):
    assert assert_follows(db, days("2023-06-01", "2024-09-05"), f"{WEEK} * ({factor})", "2024-07-25") == found


def test_a_day_of_the_month_adds_an_amount_to_a_series_with_negative_values(db):
    mean = f"{WEEK} - 80 + 70 * ({DAY_OF_MONTH} = 20)::int"
    assert assert_follows(db, days("2024-01-01", "2024-08-25"), mean, "2024-08-10") == "day 20"


def test_a_day_of_the_month_lifts_each_of_its_hours(db):
    hours = "generate_series(timestamp '2024-03-10', '2024-08-03', '1 hour') t WHERE date_part('hour', t) IN (9, 10)"
    mean = f"10 * date_part('hour', t) * (1 + ({DAY_OF_MONTH} = 1)::int)"
    assert assert_follows(db, hours, mean, "2024-07-31") == "day 1"


def test_a_moving_holiday_and_the_day_after_it_are_learned(db):
    eve = THANKSGIVING.replace("t IN", "t - 1 IN")
    mean = f"{WEEK} * CASE WHEN {THANKSGIVING} THEN 0 WHEN {eve} THEN 2.5 ELSE 1 END"
    found = assert_follows(db, days("2022-09-01", "2024-12-03"), mean, "2024-11-08", holidays="US")
    assert found == "the holidays of US"


def test_a_holiday_lowers_its_week(db):
    mean = "700 - 200 * (t IN ('2022-11-21', '2023-11-20', '2024-11-25'))::int"
    assert_follows(db, f"{days('2022-09-05', '2024-12-03')} WHERE i % 7 = 0", mean, "2024-11-15", holidays="US")


def test_a_new_series_gets_the_effects_of_the_others(db):
    value = f"k * 50 * (1 + ({DAY_OF_MONTH} = 15)::int) * {NOISE}"
    rows = f"{days('2024-01-01', '2024-06-13')}, generate_series(1, 3) k WHERE k < 3 OR t > '2024-05-20'"
    table(db, f"SELECT k, t, {value} AS y FROM {rows}")
    fit(db, "s", horizon=2, series=["k"])
    assert [forecast for forecast, *_ in by_series(db)[3]] == pytest.approx([150, 300], rel=0.08)
