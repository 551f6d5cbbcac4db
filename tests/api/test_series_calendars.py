"""Forecasts fall on the dates that a business keeps. Each table is cut from a longer one, which has the right dates."""

import pytest

from tests.support import fits
from tests.support.series import column, fit, refusal, table

HOUR, WEEKDAY, DAY = (f"date_part('{field}', t)" for field in ("hour", "isodow", "day"))
LOCAL = "t AT TIME ZONE 'America/Chicago'"


@pytest.fixture(autouse=True)
def _in_utc(db):
    db.run("SET TimeZone = 'UTC'")


def times(step, kept="true", start="2024-01-01", end="2024-03-31"):
    return f"SELECT t FROM generate_series(timestamp '{start}', '{end}', '{step}') t WHERE {kept}"


def monthly(pick, kept, period="month"):
    days = times("1 day", kept, "2020-01-01", "2024-12-31")
    return f"SELECT {pick}(t) AS t FROM ({days}) days GROUP BY date_trunc('{period}', t)"


def assert_continued(db, moments, horizon, value="10", time="t", tolerance=0.02, **arguments):
    """Fit on all but the last rows, and expect those rows as the forecast."""
    table(db, f"SELECT {time} AS t, ({value})::float8 AS y FROM ({moments}) moments", "whole")
    table(db, f"SELECT * FROM whole ORDER BY t DESC OFFSET {horizon}")
    result = fit(db, "s", horizon=horizon, **arguments)
    expected = db.rows(f"SELECT t::timestamptz, y FROM whole ORDER BY t DESC LIMIT {horizon}")[::-1]
    assert column(db, "at") == [at for at, _ in expected]
    assert column(db, "forecast") == pytest.approx([y for _, y in expected], rel=tolerance)
    return result


@pytest.mark.parametrize(
    ("moments", "value", "step"),
    [
        (times("1 day", f"{WEEKDAY} IN (1, 3, 5)"), WEEKDAY, "1 working day (no Tuesday or Thursday or"),
        (times("1 day", f"{WEEKDAY} IN (6, 7)", end="2024-06-30"), WEEKDAY, "1 working day (no Monday or"),
        (
            times("1 hour", f"{HOUR} BETWEEN 8 AND 17", end="2024-01-09"),
            HOUR,
            "1 hour (70 a week, on 7 days from 08:00",
        ),
        (
            times("1 hour", f"{HOUR} BETWEEN 9 AND CASE {WEEKDAY} WHEN 6 THEN 12 WHEN 7 THEN 0 ELSE 17 END"),
            HOUR,
            "1 hour (49 a week, on 6 days from 09:00 to 17:00)",
        ),
        (
            times("30 min", f"{HOUR} IN (9, 10, 14, 15) AND {WEEKDAY} < 6", start="2024-02-01 00:15"),
            HOUR,
            "30 minutes (40 a week, on 5 days from 09:15 to 15:45)",
        ),
        (times("1 hour", f"{HOUR} IN (22, 23, 0, 1)"), f"1 + {HOUR}", "1 hour (28 a week"),
        (times("1 day", f"{DAY} IN (1, 15)", "2021-01-01"), DAY, "1/2 month (day 1 and day 15)"),
        (times("1 day", f"{DAY} IN (1, 11, 21)", "2022-01-01"), DAY, "1/3 month"),
        (monthly("max", f"{WEEKDAY} < 6"), "10", "1 month (the last day, or the working day before)"),
        (monthly("min", f"{WEEKDAY} < 6"), "10", "1 month (day 1, or the working day after)"),
        (monthly("max", f"{WEEKDAY} < 6", "quarter"), "10", "3 months (the last day, or the working day before)"),
        (monthly("min", f"{WEEKDAY} < 6", "quarter"), "10", "3 months (day 1, or the working day after)"),
        (monthly("min", f"{WEEKDAY} = 5 AND {DAY} > 14"), "10", "1 month (day 15, or the Friday after)"),
        (
            f"{monthly('max', f'{WEEKDAY} < 6')} UNION {monthly('max', f'{WEEKDAY} < 6 AND {DAY} <= 15')}",
            "10",
            "1/2 month (day 15 and the last day, or the working day before)",
        ),
        (times("2 weeks", "t <> '2023-07-07'", "2023-01-06"), "10", "2 weeks"),
        (times("1 week", "md5(t::text) < 'c' OR t > '2023-12-01'", "2022-01-07"), "10", "1 week"),
    ],
    ids=lambda value: value[:12],
)
def test_the_calendar_is_continued(db, moments, value, step):
    horizon = 6 if "3 months" in step else 12
    assert assert_continued(db, moments, horizon, value, fill="gap")["step"].startswith(step)


@pytest.mark.parametrize(
    ("moments", "value"),
    [
        (times("1 day", start="2024-01-01", end="2024-11-08"), WEEKDAY),
        (times("1 day", f"{WEEKDAY} IN (1, 3, 5)", end="2024-11-15"), WEEKDAY),
        (times("1 hour", f"{HOUR} BETWEEN 9 AND 12 AND {WEEKDAY} < 6", "2024-02-01", "2024-11-06"), HOUR),
        (times("1 month", start="2021-01-01", end="2024-12-01"), "10"),
    ],
    ids=["days", "three days", "opening hours", "months"],
)
def test_the_zone_of_the_rows_is_found_from_another_connection(db, moments, value):
    assert_continued(db, moments, 12, value, time=LOCAL)


def test_a_time_that_moved_by_an_hour_for_good_has_no_zone(db):
    time = "t + CASE WHEN t < '2024-05-20' THEN interval '5 hours' ELSE '6 hours' END"
    assert_continued(db, times("1 day", end="2024-11-08"), 12, time=f"({time})::timestamptz")
    assert "in UTC" in db.value("SELECT details FROM madlib_describe('m') WHERE part = 'time'")


def test_readings_that_come_a_little_late_keep_their_opening_hours(db):
    late = f"t + interval '1 second' * (({DAY} * {HOUR} * 7)::int % 41 - 20)"
    table(db, f"SELECT {late} AS t, {HOUR} AS y FROM ({times('1 hour', f'{HOUR} BETWEEN 9 AND 12')}) hours")
    fit(db, "s", horizon=5)
    assert column(db, "date_part('hour', at + interval '30 minutes')") == [9, 10, 11, 12, 9]
    assert column(db, "forecast") == pytest.approx([9, 10, 11, 12, 9])


def test_one_saturday_does_not_open_the_weekend_unless_the_step_is_given(db):
    moments = times("1 day", f"{WEEKDAY} < 6 OR t = '2024-02-10'")
    assert_continued(db, moments, 7, WEEKDAY)
    assert fit(db, "s", horizon=7)["rows"] == 58 and fits.notices(db, "skipped 1 value")
    assert fit(db, "s", horizon=7, step="1 day")["rows"] == 59 and len(column(db, "at")) == 7


def test_random_gaps_close_nothing(db):
    moments = times("1 hour", "md5(t::text) < '6' OR t > '2024-01-29 10:00'", end="2024-01-30")
    assert assert_continued(db, moments, 12, "10.5")["step"] == "1 hour"


def test_each_series_keeps_its_own_closing_days(db):
    days = f"({times('1 day')}) days, generate_series(5, 7) k WHERE {WEEKDAY} <= k"
    table(db, f"SELECT k, t, 20 AS y FROM {days}")
    fit(db, "s", horizon=7, series=["k"])
    found = db.rows(
        "SELECT series ->> 'k', count(*), max(date_part('isodow', at)) FROM madlib_forecast('m', 's') GROUP BY 1"
    )
    assert sorted(found) == [("5", 5, 5), ("6", 6, 6), ("7", 7, 7)]


def test_a_daily_cycle_is_found_in_minutes(db):
    wave = "50 + 9 * sin(date_part('epoch', t) * pi() / 43200)"
    table(db, f"SELECT t, {wave} AS y FROM ({times('1 minute', end='2024-01-05')}) minutes")
    assert fit(db, "s", horizon=300)["seasons"] == [1440]
    assert column(db, f"forecast - ({wave.replace(', t)', ', at)')})") == pytest.approx([0] * 300, abs=0.3)


def test_the_hour_that_comes_twice_is_read_but_no_other(db):
    hours = "generate_series(timestamptz '2024-10-27 06:00', '2024-11-06 05:00', '1 hour') t"
    table(db, f"SELECT t, 5 + {HOUR} AS y FROM (SELECT {LOCAL} AS t FROM {hours}) hours")
    fit(db, "s", horizon=3)
    assert column(db, "forecast") == pytest.approx([5, 6, 7])
    db.run("INSERT INTO s VALUES ('2024-11-03 12:00', 17)")
    assert "2 rows for 2024-11-03 12:00" in refusal(db, "s", horizon=3).message_primary


def test_the_hour_that_summer_time_skips_has_a_row_only_in_a_table(db):
    table(db, f"SELECT t, {HOUR} AS y FROM ({times('1 hour', start='2024-03-05', end='2024-03-10')}) hours")
    fit(db, "s", horizon=4)
    db.run("SET TimeZone = 'America/Chicago'")
    assert column(db, "date_part('hour', at::timestamp)") == [1, 3, 4]
    db.run("SELECT madlib_forecast_table('m', 's', 'ahead')")
    assert db.column("SELECT date_part('hour', at) FROM ahead ORDER BY step") == [1, 2, 3, 4]


def test_a_planned_value_is_read_in_any_spelling_and_must_be_known(db):
    deal = "CASE WHEN i = 62 THEN ' SALE' WHEN i % 10 = 3 THEN 'sale' WHEN i % 10 = 6 THEN 'Sale ' ELSE 'none' END"
    value = "CASE WHEN i < 60 THEN 50 + 40 * (i % 10 IN (3, 6))::int END"
    table(db, f"SELECT date '2024-01-01' + i AS t, {deal} AS deal, {value} AS y FROM generate_series(0, 69) i")
    db.run("UPDATE s SET deal = CASE t WHEN '2024-03-01' THEN 'NONE' END WHERE t IN ('2024-03-01', '2024-03-02')")
    db.run("UPDATE s SET deal = 'raffle' WHERE t = '2024-03-09'")
    fit(db, "s", horizon=4, features=["deal"], seasons="{}")
    assert column(db, "forecast") == pytest.approx([50, 50, 90, 90], rel=0.1)
    db.run("UPDATE s SET deal = 'raffle' WHERE t = '2024-03-02'")
    error = db.error("SELECT * FROM madlib_forecast('m', 's')")
    assert error.sqlstate == "22000" and 'plans a value of "deal"' in error.message_primary
    assert "2024-03-02" in error.message_detail and "none" in error.message_detail
    assert "Sale" in error.message_detail and "Sale " not in error.message_detail
