"""Features from related tables, as of a date."""

import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest

from tests.support import fits, shop
from tests.support.roles import acting_as, ordinary_role
from tests.support.soak import soak_only

RELATED = json.dumps(["customers", "orders", "lines", "products", "tickets"])
QUICK = {"epochs": 3, **fits.LINEAR}
CUTOFF = "2023-10-01"


@pytest.fixture(scope="module", autouse=True)
def fitted(db):
    db.run("SET extra_float_digits = 3")  # Greenplum would round what it sends.
    shop.load(db)
    db.run("SELECT madlib_examples('customers', 'examples', 'orders', horizon := '30 days', every := '10 days')")
    result = fits.fit(db, "examples", "returning_soon", "outcome", as_of="as_of", related=RELATED, **QUICK)
    return {**result, "notices": fits.notices(db)}


@pytest.fixture
def undone(db):
    db.run("BEGIN")
    yield
    db.run("ROLLBACK")


def features(db, source, model="returning_soon"):
    db.run("SELECT madlib_features(%s, %s, 'featured')", [model, source])
    rows = db.dicts("SELECT * FROM featured ORDER BY 1, 2")
    db.run("DROP TABLE featured")
    return rows


def scores(db, source, model="returning_soon"):
    return db.rows("SELECT id::int, probabilities FROM madlib_score(%s, %s, 'id') ORDER BY 1", [model, source])


def at(moment):
    return f"SELECT id, {moment} AS as_of FROM customers"


def by_hand(customer, as_of):
    """Some features of one example, computed plainly from the rows."""
    now = datetime.combine(as_of, time())
    orders = [row for row in shop.ROWS["orders"] if row[1] == customer and row[2] < now]
    recent = [row for row in orders if row[2] >= now - timedelta(90)]
    shipped = [row for row in orders if row[3] and row[3] < as_of]
    totals = [Decimal(repr(row[4])) for row in recent if row[4] is not None]
    ids = [{row[0] for row in each} for each in (recent, orders)]
    lines, all_lines = ([row for row in shop.ROWS["lines"] if row[0] in each] for each in ids)
    tickets = [row[1] for row in shop.ROWS["tickets"] if row[0] == customer and row[1] < as_of]
    _, region, joined, *_ = shop.ROWS["customers"][customer - 1]
    return {
        "customers: region": region,
        "customers: days since joined": (as_of - joined).days,
        "orders: count": len(orders),
        "orders: count, last 90 days": len(recent),
        "orders: days since last": (now - max(row[2] for row in orders)) / timedelta(1) if orders else None,
        "orders: sum of total, last 90 days": float(sum(totals)),
        "orders: mean of total, last 90 days": float(sum(totals)) / len(totals) if totals else None,
        "orders: last total": max(((row[2], row[4]) for row in orders if row[4] is not None), default=[None])[-1],
        "orders: last channel": max(((row[2], row[5]) for row in orders), default=[None])[-1],
        "orders: share of channel = shop": sum(row[5] == "shop" for row in orders) / len(orders) if orders else None,
        "orders: count awaiting shipped_on": len(orders) - len(shipped),
        "lines: sum of units, last 90 days": sum(row[2] for row in lines),
        "lines: share of products.kind = it's": sum(row[1] % 3 == 1 for row in all_lines) / len(all_lines)
        if all_lines
        else None,
        "tickets: count": len(tickets),
        "tickets: days since last": (as_of - max(tickets)).days if tickets else None,
    }


def test_the_features_are_those_computed_by_hand(db):
    rows = features(db, "SELECT * FROM examples WHERE id % 5 = 1")
    assert len(rows) > 500
    for row in rows:
        expected = by_hand(row["id"], row["as_of"].date())
        assert {name: row[name] for name in expected} == expected


def test_keys_names_as_of_and_an_overwritten_date_are_no_features(fitted):
    assert all(": " in name and "seen" not in name and "name" not in name for name in fitted["features"])
    assert any("left out customers.seen" in notice for notice in fitted["notices"])


def test_validation_takes_the_latest_dates_and_no_horizon_reaches_them(db, fitted):
    dates = db.rows("SELECT as_of, count(*) FROM examples GROUP BY 1 ORDER BY 1 DESC")
    held = next(n for n in range(len(dates)) if sum(rows for _, rows in dates[:n]) == fitted["validation_rows"])
    assert fitted["rows"] == sum(rows for day, rows in dates if day + timedelta(30) <= dates[held - 1][0])
    assert fitted["rows"] == sum(rows for _, rows in dates[held + 2 :])
    assert "training once more, on the validation rows too" in fitted["notices"]


def test_rewriting_every_later_event_changes_no_prediction(db, undone):
    before, later = scores(db, at(f"date '{CUTOFF}'")), scores(db, at("date '2023-12-01'"))
    db.run(
        f"""UPDATE lines SET units = 99 WHERE order_id IN (SELECT id FROM orders WHERE placed_at >= '{CUTOFF}');
            UPDATE orders SET total = 'NaN', channel = 'post', placed_at = '{CUTOFF}' WHERE placed_at >= '{CUTOFF}';
            UPDATE orders SET shipped_on = NULL WHERE shipped_on >= '{CUTOFF}';
            DELETE FROM tickets WHERE opened >= '{CUTOFF}';
            INSERT INTO tickets SELECT id, '{CUTOFF}' FROM customers"""
    )
    assert scores(db, at(f"date '{CUTOFF}'")) == before
    assert scores(db, at("date '2023-12-01'")) != later


def test_a_dated_event_counts_once_its_day_is_over_in_the_zone_of_the_fit(db, undone):
    db.run("DELETE FROM tickets; INSERT INTO tickets VALUES (1, '2023-06-01'); SET LOCAL TimeZone = 'Asia/Tokyo'")
    zone = db.value("SELECT encoding -> 'related' ->> 'zone' FROM returning_soon")
    for moment, tickets in [
        ("date '2023-06-01'", 0),
        ("date '2023-06-02'", 1),
        ("timestamp '2023-06-01 23:59:59.999999'", 0),
        (f"timestamptz '2023-06-01 23:59 {zone}'", 0),
        (f"timestamptz '2023-06-02 00:00 {zone}'", 1),
        ("NULL::date", 0),
    ]:
        assert features(db, f"SELECT 1 AS id, {moment} AS as_of")[0]["tickets: count"] == tickets, moment


def test_coin_tosses_cannot_be_foretold_even_from_their_own_table(db):
    db.run("""CREATE TABLE tosses AS
        SELECT i % 40 AS coin, timestamptz '2023-01-01 UTC' + i / 40 * interval '1 day' AS at,
               md5(i::text) < '8' AS heads
        FROM generate_series(1, 4000) i""")
    related = '{"tosses": {"on": "coin"}}'
    result = fits.fit(db, "tosses", "seer", "heads", as_of="at", related=related, **QUICK)
    assert "tosses: last heads" in result["features"]
    assert result["validation_metrics"]["accuracy"] < 0.58 and fits.evaluate(db, "seer", "tosses")["auc"] < 0.56


def test_the_order_of_the_rows_changes_no_bit(db, undone):
    expected = features(db, "examples")
    db.run("""CREATE TABLE reversed AS SELECT * FROM orders ORDER BY total DESC;
              ALTER TABLE orders RENAME TO old_orders; ALTER TABLE reversed RENAME TO orders""")
    assert features(db, "examples") == expected


def test_a_source_without_the_date_is_scored_as_of_now_and_nothing_need_be_written(db):
    db.run(f"CREATE VIEW today AS {at('now()')}")
    db.run("BEGIN READ ONLY")
    assert scores(db, "customers") == scores(db, "today")
    metrics = fits.evaluate(db, "returning_soon", "examples")
    db.run("COMMIT")
    assert metrics == pytest.approx(fits.evaluate(db, "returning_soon", "examples")) and metrics["auc"] > 0.75


def test_every_function_computes_the_same_features(db, fitted, undone):
    names = set(fitted["features"])
    db.run(f"CREATE VIEW latest AS SELECT * FROM examples WHERE as_of >= '{CUTOFF}'")
    assert set(db.column("SELECT feature FROM madlib_drift('returning_soon', 'latest')")) == names
    assert set(db.column("SELECT feature FROM madlib_importance('returning_soon', 'latest', 1)")) == names
    assert db.value("SELECT sum(rows) FROM madlib_confusion('returning_soon', 'latest')") == db.value(
        "SELECT madlib_predict_table('returning_soon', 'latest', 'predicted', 'id', keep := '{as_of}')"
    )
    db.run("SELECT madlib_features('returning_soon', 'latest', 'featured'); ALTER TABLE orders RENAME TO gone")
    one_by_one = "SELECT id, as_of, madlib_predict('returning_soon', f)::boolean FROM featured f WHERE id < 9"
    assert set(db.rows(one_by_one)) == set(db.rows("SELECT id, as_of, prediction FROM predicted WHERE id < 9"))


@pytest.mark.postgres_only(reason="a segment cannot read other tables")
def test_one_row_gets_the_table_s_answer_through_an_index(db, undone):
    db.run("CREATE INDEX ON orders (customer_id); SET LOCAL enable_seqscan = off")
    rows = f"({at('date %(day)s')} WHERE id < 20) c"
    single = db.rows(f"SELECT id, madlib_predict_proba('returning_soon', c) FROM {rows} ORDER BY 1", {"day": CUTOFF})
    reads = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relid = 'orders'::regclass"
    before = db.value(reads)
    explained = db.value("""SELECT madlib_explain('returning_soon', '{"id": "7"}')""")
    assert "orders: count" in explained["contributions"]
    assert db.value(reads) - before < len(shop.ROWS["orders"]) / 10
    for (_, one), (_, many) in zip(single, scores(db, at(f"date '{CUTOFF}'")), strict=False):
        assert one == pytest.approx(many, abs=1e-5)
    assert db.error("""SELECT madlib_predict('returning_soon', '{"ID": 7}')""").message_hint == 'Did you mean "ID"?'


@pytest.mark.postgres_only(reason="a segment cannot read other tables")
def test_one_row_has_its_key_read_by_value_and_its_date_only_in_iso_8601(db):
    call = "SELECT madlib_predict_proba('returning_soon', %s::json)"

    def answer(key, day=CUTOFF):
        return db.value(call, [f'{{"id": {key}, "as_of": "{day}"}}'])

    assert answer("7.0") == answer("7", f"{CUTOFF}T00:00:00") == answer("7") != answer("7.5") == answer("1e30")
    for row, sqlstate, name in [('{"id": 7, "as_of": "03/06/2023"}', "22007", "as_of"), ('{"id": "x"}', "22P02", "id")]:
        error = db.error(call, [row])
        assert error.sqlstate == sqlstate and error.message_primary.startswith(f'"{name}" of the input must be')


def test_a_tiny_number_counts_as_zero_and_a_far_date_as_none(db, undone):
    db.run("ALTER TABLE orders ALTER total TYPE numeric")
    db.run("INSERT INTO orders VALUES (-1, 1, '2023-09-30', NULL, 0), (-2, 1, '4000-01-01 BC', NULL, 0)")
    source = f"SELECT 1 AS id, date '{CUTOFF}' AS as_of"
    expected = features(db, source)
    db.run("UPDATE orders SET total = 1e-999, shipped_on = '290000-01-01' WHERE id < 0")
    assert features(db, source) == expected
    assert scores(db, at("date '5000000-01-01'")) == scores(db, at("NULL::date"))


@pytest.mark.greenplum_only
def test_one_row_on_greenplum_points_to_scoring(db):
    for call in (
        "madlib_predict('returning_soon', c) FROM customers c",
        """madlib_explain('returning_soon', '{"id": 1}')""",
    ):
        error = db.error(f"SELECT {call}")
        assert error.sqlstate == "0A000" and "madlib_score" in error.message_hint


def test_views_with_long_names_and_keys_of_two_columns_under_other_names(db, undone):
    view, column = "v" * 60, "é" * 30
    db.run(
        f"""CREATE VIEW {view} AS SELECT 'r' || customer_id % 7 AS part, customer_id / 7 AS rest, placed_at,
                total AS {column}a, total + 1 AS {column}b, id FROM orders;
            CREATE VIEW loose_lines AS SELECT * FROM lines; CREATE VIEW loose_products AS SELECT * FROM products;
            CREATE TABLE asked AS SELECT ('r' || id % 7)::char(4) AS a, (id / 7)::numeric AS b, as_of, outcome, id
            FROM examples WHERE id % 3 = 0"""
    )
    related = {
        view: {"on": {"part": "a", "rest": "b"}},
        "loose_lines": {"on": {"order_id": "id"}, "via": view},
        "loose_products": {"on": {"id": "product_id"}, "via": "loose_lines"},
    }
    names = fits.fit(db, "asked", "viewed", "outcome", related=json.dumps(related), exclude=["id"], **QUICK)["features"]
    assert max(len(name.encode()) for name in names) <= 63 and "loose_lines: mean of loose_products.price" in names
    (count,) = (name for name in names if name.startswith("v") and name.endswith(": count"))
    for row in features(db, "SELECT * FROM asked WHERE id < 20", "viewed"):
        assert row[count] == by_hand(row["id"], row["as_of"].date())["orders: count"]


@pytest.mark.parametrize("source", ["examples", "copied"])
def test_a_key_finds_the_id_of_the_table_that_it_is_named_after(db, undone, source):
    db.run("CREATE TABLE copied AS SELECT * FROM examples; CREATE VIEW parts AS SELECT * FROM lines")
    orders = {"on": "customer_id", "time": "placed_at"}
    related = json.dumps([{"parts": {"on": "order_id"}, "orders": orders}, "tickets", "products", "lines"])
    error = db.error(*fits.fit_call(source, "refused", "outcome", related=related, validation_table="customers"))
    assert error.message_primary.startswith('column "as_of" does not exist in')
    assert [notice.partition(";")[0] for notice in fits.notices(db, "joined")] == [
        "orders: joined to the source on customer_id = id, dated by placed_at",
        "tickets: joined to the source on customer_id = id, dated by opened",
        "parts: joined to orders on order_id = id",
        "lines: joined to orders on order_id = id",
        "products: joined to lines on id = product_id",
    ]


def test_a_row_for_each_key_is_hidden_until_its_date_and_a_lookup_can_lend_its_date(db, undone):
    db.run(
        """CREATE TABLE cancellations AS SELECT id, date '2023-03-01' + id AS day, 'why' || id % 2 AS reason
           FROM customers WHERE id % 3 = 0;
           CREATE TABLE fairs AS SELECT i AS fair, date '2023-01-01' + 30 * i AS held FROM generate_series(1, 12) i;
           CREATE TABLE stalls AS SELECT id, fair FROM customers, fairs WHERE (id + fair) % 3 = 0;
           CREATE TABLE tags AS SELECT id, i AS weight FROM customers, generate_series(1, 3) i WHERE i <= id % 4"""
    )
    related = {
        "cancellations": {"on": "id"},
        "stalls": {"on": "id"},
        "fairs": {"on": "fair", "time": "held"},
        "tags": {"on": "id", "static": True},
    }
    fits.fit(db, "examples", "shaped", "outcome", related=json.dumps(related), **QUICK)
    for row in features(db, at("date '2023-05-01'"), "shaped"):
        has_left = row["id"] % 3 == 0 and date(2023, 3, 1) + timedelta(row["id"]) < date(2023, 5, 1)
        assert row["cancellations: reason"] == (f"why{row['id'] % 2}" if has_left else None)
        assert row["stalls: count"] == 1 and row["tags: sum of weight"] == sum(range(row["id"] % 4 + 1))
    db.run("INSERT INTO cancellations SELECT * FROM cancellations")
    assert (
        "several rows for one value of id"
        in db.error("SELECT madlib_score('shaped', 'customers', 'id')").message_primary
    )


def test_a_column_that_is_written_with_a_date_does_not_count_before_that_date(db, undone):
    db.run(
        """CREATE VIEW members AS
           SELECT id, region, CASE WHEN id % 3 = 0 THEN date '2023-11-01' END AS left_on, id % 3 > 0 AS is_member
           FROM customers;
           CREATE VIEW sales AS
           SELECT customer_id AS id, placed_at, id % 7 AS units,
                  CASE WHEN id % 4 = 0 THEN 1 + id % 5 ELSE 0 END AS refund,
                  CASE WHEN id % 4 = 0 THEN placed_at + interval '40 days' END AS refunded_at FROM orders"""
    )
    related = '{"members": {"on": "id"}, "sales": {"on": "id", "time": "placed_at"}}'
    names = fits.fit(db, "examples", "careful", "outcome", related=related, **QUICK)["features"]
    assert "members: region" in names and "members: is_member" not in names
    day = datetime.fromisoformat(CUTOFF)
    for row in features(db, at(f"date '{CUTOFF}'"), "careful"):
        orders = [(order, placed) for order, customer, placed, *_ in shop.ROWS["orders"] if customer == row["id"]]
        assert row["sales: sum of units"] == sum(order % 7 for order, placed in orders if placed < day)
        refunded = [order for order, placed in orders if order % 4 == 0 and placed + timedelta(40) < day]
        assert row["sales: sum of refund"] == sum(1 + order % 5 for order in refunded)


@soak_only
def test_an_export_keeps_the_related_tables(db, undone):
    db.run("SELECT madlib_import('imported', madlib_export('returning_soon'))")
    assert scores(db, "customers", "imported") == scores(db, "customers")


def test_a_cross_validation_and_a_warm_start_keep_the_related_tables(db, fitted, undone):
    folds = db.column("SELECT value FROM madlib_cross_validate('returning_soon', 'examples', 2) WHERE metric = 'auc'")
    assert len(folds) == 2 and min(folds) > 0.6
    again = fits.fit(db, "examples", "returning_soon", "outcome", warm_start=True, epochs=1)
    assert (again["features"], again["rows"]) == (fitted["features"], fitted["rows"])
    assert len(scores(db, "customers")) == shop.CUSTOMERS


def test_a_refit_keeps_the_summaries_and_two_models_can_be_compared(db, fitted, undone):
    early = f"SELECT * FROM examples WHERE as_of < '{CUTOFF}' AND id % 2 = 0"
    assert db.value("SELECT madlib_refit('returning_soon', %s, 'again')", [early])["features"] == fitted["features"]
    compared = db.value(
        "SELECT value_a FROM madlib_compare('returning_soon', 'again', %s) WHERE metric = 'auc'", [early]
    )
    assert compared == pytest.approx(fits.evaluate(db, "returning_soon", early)["auc"])
    assert len(db.rows("SELECT * FROM madlib_effects('again', %s, 'orders: count', 'true', 3)", [early])) == 3


@pytest.mark.parametrize(
    ("change", "sqlstate", "words"),
    [
        ("ALTER TABLE tickets RENAME TO cases", "42P01", "tickets does not exist"),
        ("DROP TABLE lines", "42P01", "lines does not exist"),
        ("ALTER TABLE orders RENAME total TO sum", "42703", 'column "total" does not exist in'),
        ("ALTER TABLE orders ALTER total TYPE text", "42804", "must be a number"),
        ("ALTER TABLE tickets ALTER opened TYPE text", "42804", "must be a date"),
        (("placed_at", "placed_at; DROP TABLE orders"), "42703", "does not exist in"),
        (('"function": "sum"', '"function": "pg_sleep"'), "22000", "damaged"),
        (('"parent": null', '"parent": 4'), "22000", "damaged"),
        (('"seconds": 7776000', '"seconds": "1); --"'), "22000", "damaged"),
    ],
)
def test_a_changed_table_or_description_gives_a_clear_error(db, undone, change, sqlstate, words):
    if isinstance(change, str):
        db.run(change)
    else:
        db.run("UPDATE returning_soon SET encoding = replace(encoding::text, %s, %s)::json", change)
    error = db.error("SELECT * FROM madlib_score('returning_soon', 'customers', 'id')")
    assert error.sqlstate == sqlstate and words in error.message_primary


def test_the_caller_needs_the_right_to_read_the_related_tables(db):
    with ordinary_role(db) as role:
        db.run(f"GRANT SELECT ON returning_soon, customers, orders, lines, products TO {role}")
        with acting_as(db, role):
            error = db.error("SELECT * FROM madlib_score('returning_soon', 'customers', 'id')")
        assert error.sqlstate == "42501" and "tickets" in error.message_primary
        db.run(f"GRANT SELECT ON tickets TO {role}")
        with acting_as(db, role):
            assert len(scores(db, "customers")) == shop.CUSTOMERS


@pytest.mark.parametrize(
    ("source", "related", "sqlstate", "words"),
    [
        ("examples", '["stays"]', "22023", '{"stays": {"time": "arrived"}}'),
        ("examples", r'["tickets\u0000"]', "22023", "NUL character"),
        ("examples", r'{"tickets": {"exclude": "\ud800"}}', "22023", "surrogate"),
        ("examples", '["loose"]', "22023", '{"loose": {"on": "id", "time": "day"}}'),
        ("examples", '["transfers"]', "22023", '{"transfers": {"on": {"payee": "id"}}}'),
        ("examples", '{"undated": {"on": "id"}}', "22023", '"static": true'),
        ("examples", '{"loose": {"on": "id"}, "undated": {"on": "id", "via": "loose"}}', "22023", "several events"),
        ("examples", '{"loose": {"on": "id", "time": "id"}}', "42804", "must be a date"),
        ("examples", '{"loose": {"on": "day_"}}', "42703", "day_"),
        ("examples", '{"loose": {"tim": "day"}}', "22023", 'Did you mean "time"?'),
        ("examples", '{"loose": {"on": "id", "via": "orders"}}', "22023", "not another related table"),
        ("examples", '["nowhere"]', "42P01", "related table 'nowhere' does not exist"),
        ("examples", "[]", "22023", "names no table"),
        ("examples", "[1]", "22023", "JSON list of tables"),
        ("SELECT id, outcome FROM examples", '["tickets"]', "22023", "as_of must name a date column"),
        ("SELECT id, outcome, NULL::date AS as_of FROM examples", '["tickets"]', "22004", "every row a date"),
    ],
)
def test_what_is_missing_or_ambiguous_is_refused_with_the_long_form(db, undone, source, related, sqlstate, words):
    db.run("""CREATE VIEW loose AS SELECT customer_id AS id, opened AS day FROM tickets;
              CREATE VIEW undated AS SELECT id FROM loose;
              CREATE TABLE stays (guest int REFERENCES customers, arrived date, booked date);
              CREATE TABLE transfers (payee int REFERENCES customers, payer int REFERENCES customers, day date)""")
    error = db.error(*fits.fit_call(source, "refused", "outcome", related=related))
    assert (
        error.sqlstate == sqlstate and words in f"{error.message_primary} {error.message_detail} {error.message_hint}"
    )
