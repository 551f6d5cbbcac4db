"""Dates and amounts that a forecaster's source has as text or as money."""

import pytest

from tests.support import fits
from tests.support.series import column, fit, refusal, table


def written(db, time, rows=30, value="7"):
    return table(db, f"SELECT to_char({time}, 'DD.MM.YYYY') AS t, {value} AS y FROM generate_series(1, {rows}) i")


def test_dates_and_amounts_are_read_from_text_and_money(db):
    price = "'EUR ' || (2 + i / 3 % 2) || ',50'"
    sales = "CASE WHEN i < 60 THEN 1500 - 200 * (i / 3 % 2) END"
    columns = f"to_char(date '2024-01-01' + i, 'MM/DD/YYYY') AS t, {price} AS price, ({sales})::numeric::money AS y"
    spelt = f"coalesce(to_char({sales}, 'FM$9,999.00'), 'n/a') AS spelt"
    table(db, f"SELECT {columns}, {spelt} FROM generate_series(0, 63) i")
    for target in "y", "spelt":
        fit(db, "s", target=target, horizon=4, features=["price"], seasons="{}", fill="zero")
        assert fits.notices(db, '"t" as a date, month first')
        assert column(db, "at::date::text")[0] == "2024-03-01"
        assert column(db, "forecast") == pytest.approx([1500, 1500, 1500, 1300], rel=0.03)
    expected = column(db, "forecast")
    db.run("CREATE VIEW typed AS SELECT to_date(t, 'MM/DD/YYYY') AS t, price, y::numeric AS spelt FROM s")
    assert column(db, "forecast", "typed") == expected
    assert db.value("SELECT details FROM madlib_describe('m') WHERE part = 'time'").startswith("read as a date")
    db.run("UPDATE s SET t = '31/01/2024' WHERE t = '01/31/2024'")
    assert 'column "t" has a value that cannot' in db.error("SELECT * FROM madlib_forecast('m', 's')").message_primary


def test_a_target_with_a_common_word_is_refused(db):
    written(db, "date '2024-03-01' + i", rows=40, value="CASE WHEN i % 5 = 0 THEN '<10' ELSE (10 + i)::text END")
    assert "should be a number" in refusal(db, "s", horizon=2).message_primary


def test_the_first_days_of_months_are_evenly_spaced_in_only_one_reading(db):
    written(db, "date '2021-12-01' + i * interval '1 month'")
    assert fit(db, "s", horizon=2)["step"] == "1 month"
    assert column(db, "at::date::text") == ["2024-07-01", "2024-08-01"]


def test_dates_that_fit_both_readings_need_encoding(db):
    written(db, "date '2024-03-01' + i", rows=10)
    assert "encoding :=" in refusal(db, "s", horizon=2).message_hint
    fit(db, "s", horizon=1, encoding='{"t": "day_first"}')
    assert column(db, "at::date::text") == ["2024-03-12"]
