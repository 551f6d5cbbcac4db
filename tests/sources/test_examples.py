"""madlib_examples."""

from collections import Counter
from datetime import datetime, timedelta

import pytest

from tests.support import fits, shop

ORDERS = '{"orders": {"time": "placed_at"}}'
LAST_MIDNIGHT = max(row[2] for row in shop.ROWS["orders"]).replace(hour=0)


@pytest.fixture(scope="module", autouse=True)
def _tables(db):
    shop.load(db)


def made(db, arguments, source="customers", events=ORDERS):
    count = db.value(f"SELECT madlib_examples(%s, 'made', %s, {arguments})", [source, events])
    rows = {(key, day): outcome for key, day, outcome in db.rows("SELECT * FROM made")}
    db.run("DROP TABLE made")
    assert count == len(rows)
    return rows


def totals_by_hand(dates, days):
    """The totals of each customer's orders in the days from each date on, if the customer had joined by then."""
    found = {(row[0], day): [] for row in shop.ROWS["customers"] for day in dates if row[2] < day.date()}
    for _, customer, placed, _, total, _ in shop.ROWS["orders"]:
        for day in dates:
            if day <= placed < day + timedelta(days) and (customer, day) in found:
                found[customer, day].append(total)
    return found


def known(values):
    return [value for value in values if value is not None]


@pytest.mark.parametrize(
    ("outcome", "of_totals"),
    [
        ("any", bool),
        ("count", len),
        ("sum(total)", lambda totals: sum(known(totals))),
        ("AVG of total", lambda totals: sum(known(totals)) / len(known(totals)) if known(totals) else None),
        ("min(total)", lambda totals: min(known(totals), default=None)),
        ("max(total)", lambda totals: max(known(totals), default=None)),
    ],
)
def test_each_outcome_at_one_date_for_each_horizon(db, outcome, of_totals):
    dates = [LAST_MIDNIGHT - timedelta(30 * step) for step in range(1, 14)]
    expected = {example: of_totals(totals) for example, totals in totals_by_hand(dates, 30).items()}
    found = made(db, f"'{outcome}', '30 days'")
    assert found == pytest.approx({example: value for example, value in expected.items() if value is not None})


def test_given_dates_whose_horizon_has_not_ended_are_left_out(db):
    found = made(db, "'count', '45 days', dates := '{2023-06-01, 2023-06-02, 2024-01-20}'")
    expected = totals_by_hand([datetime(2023, 6, 1), datetime(2023, 6, 2)], 45)
    assert found == {example: len(totals) for example, totals in expected.items()}
    assert "left out 1 date whose horizon has not ended" in fits.notices(db)


def test_without_a_date_of_creation_an_entity_exists_from_its_first_event(db):
    day, source = datetime(2023, 4, 1), "SELECT id, seen, date '1990-01-01' AS birthday FROM customers"
    events = '{"orders": {"on": {"customer_id": "id"}, "time": "placed_at"}}'
    earlier = [row for row in shop.ROWS["orders"] if row[2] < day]
    assert {*made(db, "'any', '1 month', '{2023-04-01}'", source, events)} == {(row[1], day) for row in earlier}
    active = made(db, "'any', '1 month', '{2023-04-01}', active := '7 days'")
    assert {*active} == {(row[1], day) for row in earlier if row[2] >= day - timedelta(7)}


def test_the_outcome_can_come_from_a_table_two_hops_away(db):
    found = made(db, "'count', '30 days'", events=f'["lines", {ORDERS}]')
    assert found == {example: 2 * orders for example, orders in made(db, "'count', '30 days'").items()}


def test_events_that_are_dates_give_dates(db):
    found = made(db, "'count', '1 month'", events="tickets")
    end = max(row[1] for row in shop.ROWS["tickets"]) + timedelta(1)
    latest = max(day for _, day in found)
    assert latest == end.replace(month=end.month - 1)
    expected = Counter(customer for customer, day in shop.ROWS["tickets"] if day >= latest)
    assert all(count == expected[customer] for (customer, day), count in found.items() if day == latest)
    assert any(count for (_, day), count in found.items() if day == latest)


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "words"),
    [
        ("'tickets'", "22023", "horizon must be given"),
        ("'tickets', horizon := '-1 day'", "22023", "positive interval"),
        ("'tickets', horizon := '10 years'", "22000", "no date for an example"),
        ("'tickets', 'median(x)', '1 day'", "22023", "outcome must be"),
        ("'tickets', 'sum(x); --)', '1 day'", "42703", "x); --"),
        ("'tickets', 'sum(opened)', '1 day'", "42804", "must be a number"),
        ("'tickets', 'any', '1 day', '{NULL}'", "22023", "no NULL"),
        ("'tickets', horizon := '100000 years'", "22023", "horizon must be a positive interval of at most"),
        ("'tickets', 'any', '1 day', every := '100000 years'", "22023", "every must be"),
        ("'tickets', 'any', '1 day', active := '100000 years'", "22023", "active must be"),
        ("NULL, 'any', '1 day'", "22023", "events must name a table"),
    ],
)
def test_bad_arguments(db, arguments, sqlstate, words):
    before = fits.relations(db)
    error = db.error(f"SELECT madlib_examples('customers', 'made', {arguments})")
    assert error.sqlstate == sqlstate and words in error.message_primary
    assert fits.relations(db) == before
