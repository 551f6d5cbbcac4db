"""Related tables that would tell the future, or mix up entities, each beside one that would not."""

import json

import pytest

from tests.support import fits

QUICK = {"epochs": 1, **fits.LINEAR}
EVENTS = ["parcels", "pings", "visits", "bookings", "deals"]


@pytest.fixture(scope="module", autouse=True)
def _tables(db):
    """Each person has an old event, and one just before as_of. If `fate` is true, more happens to it after as_of."""
    db.run("""
        CREATE TABLE asked AS
            SELECT i AS who, date '2024-03-01' + i AS as_of, md5(i::text) < '8' AS fate FROM generate_series(1, 200) i;
        CREATE VIEW base AS
            SELECT who, 2 * who + n AS serial, as_of - 3 - 60 * n AS day, 'size' || (who + n) % 3 AS size,
                   CASE WHEN fate AND n = 0 THEN as_of + 5 END AS later
            FROM asked, generate_series(0, 1) n;
        CREATE TABLE parcels AS
            SELECT who, day, size, to_char(later, 'YYYY-MM-DD') AS sent, later IS NOT NULL AS is_sent FROM base;
        CREATE TABLE pings AS
            SELECT who, day, coalesce(date_part('epoch', later)::int8, 0) AS answered_at,
                   1700000000 + serial * 9000 AS bytes FROM base;
        CREATE TABLE rooms AS SELECT i AS room, date '2020-01-01' + i AS built, 'wing' || i % 2 AS wing
            FROM generate_series(0, 4) i;
        CREATE TABLE bills AS SELECT serial AS bill, later AS issued, 'bank' || who % 2 AS bank FROM base
            WHERE later IS NOT NULL;
        ALTER TABLE rooms ADD PRIMARY KEY (room); ALTER TABLE bills ADD PRIMARY KEY (bill);
        CREATE TABLE visits AS
            SELECT who, day, size, nullif(serial % 6, 5) AS room, CASE WHEN later IS NOT NULL THEN serial END AS bill
            FROM base;
        ALTER TABLE visits ADD FOREIGN KEY (room) REFERENCES rooms, ADD FOREIGN KEY (bill) REFERENCES bills;
        CREATE TABLE bookings AS
            SELECT who, day::timestamp AS made, size, coalesce(later, day) + interval '1 ms' AS updated_at,
                   CASE WHEN later IS NOT NULL AND who % 2 = 0 THEN 'void' ELSE 'open' END AS phase FROM base;
        CREATE TABLE deals AS SELECT who, day, day + 8 AS closed, size, md5(serial::text) < '8' AS result FROM base;
        CREATE TABLE people AS
            SELECT who, date '2023-01-01' AS joined, size, later::text AS gone, '1990-05-2' || who % 7 AS born,
                   ('{"left": ' || coalesce('"' || later || '"', 'null') || '}')::json AS notes,
                   coalesce(later, '2023-01-01') AS modified, later IS NULL AS is_active FROM base WHERE serial % 2 = 0;
        CREATE TABLE leavers AS SELECT who, 'price'::text AS reason FROM asked WHERE fate;
        ALTER TABLE leavers ADD PRIMARY KEY (who)""")


@pytest.fixture(scope="module")
def summaries(db):
    related = {name: {"on": "who"} for name in [*EVENTS, "people"]}
    related.update(deals={"on": "who", "time": "day"}, rooms={}, bills={})
    fits.fit(db, "asked", "wary", "fate", related=json.dumps(related), **QUICK)
    stored = db.value("SELECT encoding -> 'related' FROM wary")
    return {
        (f"{stored['tables'][each['column_table']]['label']}.{each['column']}", each["second_date"])
        for each in stored["summaries"]
    }


@pytest.mark.parametrize(
    ("hidden", "kept"),
    [
        (["parcels.sent", "parcels.is_sent"], ["parcels.size"]),
        (["pings.answered_at"], ["pings.bytes"]),
        (["visits.bill", "bills.bank"], ["visits.size", "visits.room", "rooms.wing"]),
        (["bookings.phase"], ["bookings.size"]),
        (["deals.result"], ["deals.size"]),
        (["people.gone", "people.notes", "people.is_active"], ["people.size", "people.born"]),
    ],
)
def test_what_is_written_after_an_event_does_not_count_from_the_event_s_time(summaries, hidden, kept):
    assert {column for column, second_date in summaries if second_date is None} & {*hidden, *kept} == {*kept}


def test_a_result_counts_from_the_date_that_every_event_has_reached(summaries):
    assert ("deals.result", "closed") in summaries


def test_an_undated_row_that_only_some_keys_have_needs_static(db):
    for related in '["leavers"]', '{"leavers": {"on": "who"}}':
        error = fits.refusal(db, "asked", "fate", related=related)
        assert "a row for only some keys" in error.message_primary and '"static": true' in error.message_hint
    related = '{"leavers": {"on": "who", "static": true}}'
    assert fits.fit(db, "asked", "told", "fate", related=related, **QUICK)["features"]


def test_a_fit_with_nothing_left_names_what_it_held_back(db):
    db.run("CREATE VIEW seen AS SELECT who, as_of + 9 AS last_seen FROM asked")
    db.run("CREATE TABLE logins AS SELECT * FROM seen; ALTER TABLE logins ADD PRIMARY KEY (who)")
    error = fits.refusal(db, "asked", "fate", related='["logins"]')
    assert "no column to learn from" in error.message_primary
    assert all(name in error.message_detail for name in ("who", "as_of", "logins.last_seen"))


@pytest.mark.parametrize(
    "dates", ["day, day + 8 AS closed", "day, later - 30 AS due", "date '2020-01-01' AS born, later"]
)
def test_a_time_is_not_guessed_unless_one_date_alone_is_complete_and_first_and_varies(db, dates):
    db.run(f"DROP VIEW IF EXISTS unclear; CREATE VIEW unclear AS SELECT who, {dates} FROM base")
    error = fits.refusal(db, "asked", "fate", related='{"unclear": {"on": "who"}}')
    assert "several date columns" in error.message_primary


def test_a_key_of_two_columns_is_joined_whole_unless_a_part_is_clearly_meant(db):
    db.run("""
        CREATE TABLE clients AS SELECT who % 2 AS "Firm", who / 2 AS "their no" FROM asked;
        ALTER TABLE clients ADD PRIMARY KEY ("Firm", "their no");
        CREATE VIEW calls AS SELECT who % 2 AS "Firm", who / 2 AS "their no", day FROM base""")
    whole = '{"calls": {"on": ["Firm", "their no"], "time": "day"}}'
    make = "SELECT madlib_examples('clients', 'cases', %s, horizon := '60 days')"
    assert whole in db.error(make, ["calls"]).message_hint
    db.run(make, [whole])
    db.run("CREATE TABLE copied AS SELECT * FROM cases")
    for source in "cases", "copied":
        assert whole in fits.refusal(db, source, "outcome", related='["calls"]').message_hint
    error = fits.refusal(db, "cases", "outcome", related='{"calls": {"on": "Firm"}}')
    assert "only a part of the key" in error.message_primary and '["Firm", "their no"]' in error.message_hint
    meant = '{"calls": {"on": "Firm", "exclude": ["their no"]}}'
    assert meant in error.message_hint
    assert "calls: count" in fits.fit(db, "cases", "by_firm", "outcome", related=meant, **QUICK)["features"]
