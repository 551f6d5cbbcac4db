"""What missing rows mean, and where series end. The tables are too small for a network."""

import pytest

from tests.support.series import by_series, column, fit, refusal, table

DAY = "date '2024-01-01' + i"
FIRST_DAYS = "SELECT series ->> 'k', at::date::text FROM madlib_forecast('m', 's') WHERE step = 1"


def test_filled_series_continue_from_the_end_of_the_source(db):
    sold = "k = 'steady' OR (k = 'gone' AND i < 30) OR (k = 'slow' AND i % 9 = 2)"
    items = "unnest('{steady,gone,slow}'::text[]) k, generate_series(0, 89) i"
    table(db, f"SELECT k, {DAY} AS t, 4 + i % 2 AS y FROM {items} WHERE {sold}")
    db.run("INSERT INTO s VALUES ('steady', '2024-05-01', NULL), ('new', '2024-04-05', NULL)")
    fit(db, "s", horizon=3, series=["k"], fill="zero")
    expected = {**dict.fromkeys(["steady", "gone", "slow"], "2024-03-31"), "new": "2024-04-05"}
    assert dict(db.rows(FIRST_DAYS)) == expected
    found = by_series(db)
    assert found["gone"][0][0] < 0.5 and found["steady"][0][0] > 3.5
    db.run("INSERT INTO s VALUES ('steady', '2024-03-31', 4)")
    assert dict(db.rows(FIRST_DAYS))["gone"] == "2024-04-01"
    fit(db, "s", horizon=3, series=["k"], fill="gap")
    assert dict(db.rows(FIRST_DAYS))["gone"] == "2024-01-31"


def test_a_step_that_has_not_come_is_not_filled(db):
    """One series has its rows on Mondays, and the other on Fridays."""
    table(
        db,
        f"SELECT k, {DAY} + k AS t, 9 AS y FROM generate_series(0, 63, 7) i, generate_series(0, 4, 4) k",
    )
    fit(db, "s", horizon=1, series=["k"], fill="zero")
    assert dict(db.rows(FIRST_DAYS)) == {"0": "2024-03-11", "4": "2024-03-15"}
    assert column(db, "forecast") == [9, 9]


def test_filled_hours_continue_from_the_end_across_summer_time(db):
    db.run("SET TimeZone = 'Europe/Berlin'")
    hours = "generate_series(1, 2) k, generate_series(0, 99) i WHERE k = 1 OR i > 60"
    table(db, f"SELECT k, timestamptz '2024-04-01 12:00' - i * interval '1 hour' AS t, 3 AS y FROM {hours}")
    fit(db, "s", horizon=2, series=["k"], fill="zero")
    assert column(db, "to_char(at, 'DD HH24')") == ["01 13", "01 13", "01 14", "01 14"]
    db.run("RESET TimeZone")


def test_small_counts_with_irregular_gaps_need_fill(db):
    table(db, f"SELECT {DAY} AS t, 1 + i % 3 AS y FROM generate_series(0, 149) i WHERE md5(i::text) < '8'")
    error = refusal(db, "s", horizon=2)
    assert error.sqlstate == "22023" and error.message_primary.startswith("fill is missing")
    assert "fill := 'zero'" in error.message_hint and "fill := 'gap'" in error.message_hint
    fit(db, "s", horizon=2, fill="gap")
    assert column(db, "forecast") == pytest.approx([2, 2], abs=1.1)


@pytest.mark.parametrize("price", [1, 4.35])
def test_one_slow_mover_among_fast_ones_needs_fill(db, price):
    rows = "generate_series(1, 5) k, generate_series(0, 149) i WHERE k <> 3 OR md5(i::text) < '2'"
    table(db, f"SELECT k, {DAY} AS t, {price} * CASE k WHEN 3 THEN 1 ELSE 40 + i % 9 END AS y FROM {rows}")
    assert 'of the series {"k": 3} have none' in refusal(db, "s", horizon=2, series=["k"]).message_detail
    db.run("DELETE FROM s WHERE k = 3 OR t < date '2024-01-01' + 20 * k OR t > date '2024-06-01' - 5 * k")
    assert fit(db, "s", horizon=2, series=["k"])["series"] == 4


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        ("i % 3", "md5(i::text) < '8'"),
        ("500 + i % 3", "md5(i::text) < '8'"),
        ("1.5 + i % 3", "md5(i::text) < '8'"),
        ("1 + i % 3", "i NOT BETWEEN 40 AND 99"),
        ("1 + i % 3", "i % 50 <> 7"),
    ],
    ids=["zeros are recorded", "large counts", "measurements", "one outage", "few gaps"],
)
def test_other_gaps_are_unknown_values(db, value, kept):
    table(db, f"SELECT {DAY} AS t, {value} AS y FROM generate_series(0, 149) i WHERE {kept}")
    assert fit(db, "s", horizon=2)["rows"] == db.value("SELECT count(*) FROM s")


def test_a_mistyped_year_does_not_become_the_end_of_every_series(db):
    table(db, f"SELECT 1 AS k, {DAY} AS t, 5 AS y FROM generate_series(0, 59) i")
    fit(db, "s", horizon=1, series=["k"], fill="zero")
    db.run("INSERT INTO s VALUES (2, '2025-02-20', 1)")
    errors = refusal(db, "s", horizon=1, series=["k"], fill="zero"), db.error(FIRST_DAYS)
    assert all("a stray time" in each.message_primary and "357 days" in each.message_detail for each in errors)
    db.run("UPDATE s SET t = '2024-04-20' WHERE k = 2")
    assert dict(db.rows(FIRST_DAYS)) == {"1": "2024-04-21", "2": "2024-04-21"}
