"""Holidays and days of the month. The tables are too small for a network."""

import pytest

from tests.support.series import column, fit, refusal, table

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
