"""The time and the memory that related features take, as the events grow. One key owns a tenth of them."""

from __future__ import annotations

import time
from collections.abc import Sequence

from bench.database import Database
from bench.memory import peak_megabytes
from bench.trees import cpu_seconds_with_children

_EVENTS_FOR_KEY = 500
_TABLES = """
DROP TABLE IF EXISTS big_orders, big_customers, big_examples, big_features;
CREATE TABLE big_customers AS SELECT generate_series(0, {keys} - 1) AS customer_id;
CREATE TABLE big_orders AS
SELECT CASE WHEN i % 10 = 0 THEN 0 ELSE floor({keys} * random())::int END AS customer_id,
       timestamp '2022-01-01' + random() * interval '730 days' AS placed_at, (100 * random())::numeric(6, 2) AS total,
       (ARRAY['web', 'shop'])[1 + (random() < 0.3)::int] AS channel
FROM generate_series(1, {events}) i;
ANALYZE big_customers; ANALYZE big_orders"""
_ORDERS = """'{"big_orders": {"on": "customer_id"}}'"""
_ROWS = 200


def parse(setting: str) -> list[int]:
    return [int(each) for each in (setting or "1000000,10000000").split(",")]


def run(database: Database, sizes: Sequence[int]) -> None:
    """The model is trained once, so every size gets the same features."""
    print("\n| Events | Examples | Features | madlib_examples | madlib_features | One row |\n" + "|---" * 6 + "|")
    for events in sizes:
        database.run(_TABLES.format(events=events, keys=events // _EVENTS_FOR_KEY))
        making = _cost(
            database, f"madlib_examples('big_customers', 'big_examples', {_ORDERS}, 'sum(total)', '30 days')"
        )
        if events == sizes[0]:
            fit = f"madlib_fit(%s, 'big_model', 'outcome', related := {_ORDERS}, epochs := 1, replace := true)"
            some = "SELECT * FROM big_examples WHERE customer_id BETWEEN 1 AND 100"
            features = len(database.value(f"SELECT {fit}", some)["features"])
        computing = _cost(database, "madlib_features('big_model', 'big_examples', 'big_features')")
        examples = database.value("SELECT count(*) FROM big_features")
        print(f"| {events:,} | {examples:,} | {features} | {making} | {computing} | {_one_row(database)} |", flush=True)
    database.run("DROP TABLE big_orders, big_customers, big_examples, big_features")


def _cost(database: Database, call: str) -> str:
    """Measure one call in a new connection, whose backend does all the work."""
    with database.another() as fresh:
        fresh.run("SET max_parallel_workers_per_gather = 0")
        backend = fresh.value("SELECT pg_backend_pid()")
        with peak_megabytes(fresh) as peaks:
            started = cpu_seconds_with_children(backend)
            fresh.run(f"SELECT {call}")
            seconds = cpu_seconds_with_children(backend) - started
    return f"{seconds:.1f} s, {peaks['backend']:.0f} MB"


def _one_row(database: Database) -> str:
    database.run("CREATE INDEX ON big_orders (customer_id)")
    query = "SELECT madlib_predict('big_model', c) FROM big_customers c WHERE customer_id = %s"
    seconds = []
    for customer in range(1, _ROWS + 1):
        started = time.perf_counter()
        database.run(query, customer)
        seconds.append(time.perf_counter() - started)
    return f"{1000 * sorted(seconds)[_ROWS // 2]:.1f} ms"
