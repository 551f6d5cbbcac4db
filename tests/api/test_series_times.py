"""The step and the seasons of series, and the times of their forecasts. The tables are too small for a network."""

import math

import pytest

from tests.support import fits, series
from tests.support.series import WEEK, WEEKLY, column, fit, refusal, table


@pytest.fixture(autouse=True)
def _in_utc(db):
    db.run("SET TimeZone = 'UTC'")


def times(db, pattern="YYYY-MM-DD HH24:MI"):
    return [text.removesuffix(" 00:00") for text in column(db, f"to_char(at, '{pattern}')")]


@pytest.mark.parametrize(
    ("time", "step", "expected"),
    [
        ("date '2024-01-01' + i", "1 day", ["2024-01-31", "2024-02-01"]),
        ("date '2024-01-03' + 7 * i", "1 week", ["2024-07-31", "2024-08-07"]),
        ("date '2024-01-01' + 28 * i", "4 weeks", ["2026-04-20", "2026-05-18"]),
        ("timestamp '2024-01-01' + i * interval '1 minute'", "1 minute", ["2024-01-01 00:30", "2024-01-01 00:31"]),
        (
            "timestamptz '2024-01-01 00:05' + i * interval '15 min'",
            "15 minutes",
            ["2024-01-01 07:35", "2024-01-01 07:50"],
        ),
        ("date '2021-07-01' + i * interval '1 month'", "1 month", ["2024-01-01", "2024-02-01"]),
        ("date '2021-07-31' + i * interval '1 month'", "1 month", ["2024-01-31", "2024-02-29"]),
        (
            "date '2020-09-01' + (i + 1) * interval '1 month' - interval '1 day'",
            "1 month",
            ["2023-03-31", "2023-04-30"],
        ),
        ("date '2020-09-30' + i * interval '1 month'", "1 month", ["2023-03-30", "2023-04-30"]),
        ("date '2020-09-28' + i * interval '1 month'", "1 month", ["2023-03-28", "2023-04-28"]),
        ("date '2016-03-31' + i * interval '3 months'", "3 months", ["2023-09-30", "2023-12-31"]),
        ("(date '1811-01-01' + i * interval '1 year')::date", "1 year", ["1841-01-01", "1842-01-01"]),
        (
            "date '2024-01-01' + i / 5 * 7 + i % 5",
            "1 working day (no Saturday or Sunday)",
            ["2024-02-12", "2024-02-13"],
        ),
        ("date '2024-01-01' + i / 6 * 7 + i % 6", "1 working day (no Sunday)", ["2024-02-05", "2024-02-06"]),
        (
            "timestamp '2024-01-01 12:00' + i * interval '1 hour' + (i * i % 29) * interval '1.7 s'",
            "1 hour",
            ["2024-01-02 18:00", "2024-01-02 19:00"],
        ),
    ],
)
def test_the_step_is_found(db, time, step, expected):
    table(db, f"SELECT {time} AS t, sin(i * i) AS y FROM generate_series(0, 29) i")
    assert fit(db, "s", horizon=2)["step"] == step
    assert f"a step of {step}" in fits.notices(db, "forecasting")[0]
    assert times(db) == expected
    if "working" in step:
        assert fit(db, "s", horizon=2, step=step)["step"] == step


def test_integer_times_have_steps_but_no_timestamps(db):
    table(db, f"SELECT 1000 + 5 * i AS t, {WEEKLY} AS y FROM generate_series(0, 69) i")
    result = fit(db, "s", time_column="t", horizon=7)
    assert (result["step"], result["seasons"]) == ("5", [7])
    assert column(db, "at") == [None] * 7 and column(db, "step") == [1, 2, 3, 4, 5, 6, 7]
    assert column(db, "forecast") == pytest.approx(WEEK)


@pytest.mark.parametrize(
    ("form", "step"), [("YYYYMMDD", "1 day"), ("YYYYMM", "1 month"), ("IYYYIW", "1 week"), ("YYYYQ", "3 months")]
)
def test_dates_written_as_integers_are_refused_with_the_cast_that_reads_them(db, form, step):
    time = f"to_char(date '2023-11-06' + i * interval '{step}', '{form}')::int"
    table(db, f"SELECT {time} AS t, i AS y, 1990 + i AS year, 19000 + i AS day FROM generate_series(0, 29) i")
    cast = refusal(db, "s", horizon=2, time_column="t").message_hint.partition("view: ")[2]
    assert fit(db, table(db, f"SELECT {cast} AS t, y FROM s", "dated"), horizon=2)["step"] == step
    assert [fit(db, "s", horizon=2, time_column=name)["step"] for name in ("year", "day")] == ["1", "1"]


@pytest.mark.parametrize(
    ("step", "rows", "value", "seasons"),
    [
        ("1 day", 70, WEEKLY, [7]),
        ("1 day", 200, "sin(i * i)", []),
        ("1 day", 120, "i % 10", [10]),
        ("1 month", 60, "i + sin(1.7 * i * i)", []),
        ("1 month", 60, "i + 9 * sin(i * pi() / 6) + sin(i * i)", [12]),
        ("1 hour", 900, "9 * sin(i * pi() / 12) + 9 * (i / 24 % 7 > 4)::int + sin(i * i)", [24, 168]),
    ],
)
def test_the_seasons_are_found(db, step, rows, value, seasons):
    time = f"timestamp '2020-01-01' + i * interval '{step}'"
    table(db, f"SELECT {time} AS t, {value} AS y FROM generate_series(1, {rows}) i")
    assert fit(db, "s", horizon=3)["seasons"] == seasons
    assert ("no season" in fits.notices(db, "forecasting")[0]) == (not seasons)


def test_step_and_seasons_override_what_would_be_found(db):
    table(db, f"SELECT date '2024-01-01' + 2 * i AS t, {WEEKLY} AS y FROM generate_series(0, 29) i")
    result = fit(db, "s", horizon=2, step="1 day", seasons=[14])
    assert (result["step"], result["seasons"], times(db)) == ("1 day", [14], ["2024-02-29", "2024-03-01"])
    assert fit(db, "s", horizon=2, seasons="{}")["seasons"] == []


@pytest.mark.parametrize("zone", ["Europe/Berlin", "CET"])
def test_days_keep_their_midnight_across_summer_time(db, zone):
    db.run("SET TimeZone = %s", [zone])
    table(db, f"SELECT (date '2023-10-02' + i)::timestamptz AS t, {WEEKLY} AS y FROM generate_series(0, 174) i")
    assert fit(db, "s", horizon=14)["step"] == "1 day"
    assert set(times(db, "HH24")) == {"00"} and column(db, "forecast") == pytest.approx(WEEK * 2)
    expected = column(db, "date_part('epoch', at)")
    db.run("SET TimeZone = 'Asia/Tokyo'")
    assert column(db, "date_part('epoch', at)") == expected


def test_days_in_utc_stay_there_whatever_the_connection_s_zone(db):
    table(db, "SELECT (date '2024-02-01' + i)::timestamptz AS t, i AS y FROM generate_series(0, 29) i")
    db.run("SET TimeZone = 'America/New_York'")
    fit(db, "s", horizon=14)
    assert set(column(db, "to_char(at AT TIME ZONE 'UTC', 'HH24')")) == {"00"}


def test_days_of_another_zone_are_still_days(db):
    time = "(date '2024-02-05' + i)::timestamp AT TIME ZONE 'Europe/London'"
    table(db, f"SELECT {time} AS t, {WEEKLY} AS y FROM generate_series(0, 69) i")
    assert fit(db, "s", horizon=7)["step"] == "1 day" and column(db, "forecast") == pytest.approx(WEEK)


@pytest.mark.parametrize("last", ["2024-03-30 12:00", "2024-04-02 12:00", "2024-10-26 12:00", "2024-10-29 12:00"])
def test_hours_follow_the_wall_clock_across_summer_time(db, last):
    """The change falls in the horizon, or in the history."""
    db.run("SET TimeZone = 'Europe/Berlin'")
    hours = f"SELECT timestamptz '{last}' - i * interval '1 hour' AS t FROM generate_series(0, 399) i"
    table(db, f"SELECT t, 100 + date_part('hour', t) AS y FROM ({hours}) hours")
    assert fit(db, "s", horizon=24)["seasons"] == [24]
    assert column(db, f"date_part('epoch', at - '{last}') / 3600") == list(range(1, 25))
    assert column(db, "forecast - date_part('hour', at)") == pytest.approx([100] * 24, abs=0.1)


def test_a_date_comes_back_as_that_date_in_any_zone(db):
    table(db, "SELECT date '2024-01-01' + i AS t, i AS y FROM generate_series(0, 9) i")
    fit(db, "s", horizon=1)
    db.run("SET TimeZone = 'Pacific/Auckland'")
    assert times(db) == ["2024-01-11"]


def test_a_holiday_is_a_gap_among_working_days(db):
    days = "SELECT date '2024-01-01' + i AS t, i FROM generate_series(0, 67) i WHERE i % 7 < 5 AND i NOT IN (14, 64)"
    table(db, f"SELECT t, {WEEKLY} AS y FROM ({days}) days")
    assert fit(db, "s", horizon=5)["seasons"] == [5]
    assert column(db, "forecast") == pytest.approx(WEEK[:5], rel=0.03)
    expected = column(db, "forecast")
    db.run("INSERT INTO s VALUES ('2024-03-09', 1)")
    assert column(db, "forecast") == expected and fits.notices(db, "skips the values")
    db.run("CREATE VIEW weekend AS SELECT * FROM s WHERE t = '2024-03-09'")
    assert "only for closed times" in db.error("SELECT * FROM madlib_forecast('m', 'weekend')").message_primary


def test_irregular_times_and_lone_rows_have_no_step(db):
    time = "timestamp '2024-01-01' + (i + sin(i * i) / 2) * interval '1 day'"
    table(db, f"SELECT {time} AS t, i AS y, i AS k FROM generate_series(1, 50) i")
    assert "date_trunc" in refusal(db, "s", horizon=2).message_hint
    assert refusal(db, "s", horizon=2, series=["k"]).message_detail == "No series has more than one row."
    fit(db, "s", horizon=1, series=["k"], step="1 day")
    assert all(math.isclose(rows[0][0], key) for key, rows in series.by_series(db).items())


@pytest.mark.parametrize("step", ["soon", "7", "-1 day", "0 days", "1 month 1 day", "1 hour", "999999999999 years"])
def test_a_bad_step_is_refused(db, step):
    table(db, "SELECT date '2024-01-01' + i AS t, i AS y FROM generate_series(0, 9) i")
    error = refusal(db, "s", horizon=2, step=step)
    assert (error.sqlstate, error.message_primary) == ("22023", f"'{step}' is not a step for this time column")


def test_a_step_longer_than_the_rows_gives_the_query_that_sums_them(db):
    table(db, "SELECT date '2024-01-01' + i AS t, 1 AS y FROM generate_series(0, 90) i")
    error = refusal(db, "s", horizon=2, step="1 month")
    assert error.message_primary.startswith("the series has several rows in one step of 1 month")
    table(db, error.message_hint.partition("view: ")[2].replace("...", "s"), "summed")
    assert fit(db, "summed", horizon=2)["rows"] == 3
