"""Time and memory of a forecaster on very many series, and with a very long horizon."""

from __future__ import annotations

import time
from collections.abc import Sequence

from bench.database import Database
from bench.memory import peak_megabytes
from bench.trees import cpu_seconds_of

_DAYS, _HORIZON = 120, 28

# Each series has its own level, trend and weekend, and noise of up to a quarter.
_SALES = f"""
SELECT id / 100 AS store, id % 100 AS item, date '2024-01-01' + n AS day,
       round(level * (1 + trend * n) * (1 + weekend * (n % 7 > 4)::int) * (0.75 + random() / 2))::int AS units
FROM (
    SELECT id, exp(1 + 5 * random()) AS level, (random() - 0.4) / 200 AS trend, random() AS weekend
    FROM generate_series(0, {{count}} - 1) id
) drawn, generate_series(0, {_DAYS - 1}) n"""
_LOADS = """
SELECT meter, timestamp '2024-01-01' + n * interval '1 hour' AS hour,
       meter * (3 + sin(pi() * (n + meter) / 12) - (n / 24 % 7 > 4)::int) * (0.75 + random() / 2) AS kwh
FROM generate_series(1, 100) meter, generate_series(0, 11999) n"""
_CALLS = {
    "fit": f"""SELECT madlib_fit_series('sales', 'demand', 'units', 'day', '{{store,item}}', horizon := {_HORIZON},
                                        replace := true)""",
    "forecast": "SELECT count(*) FROM madlib_forecast('demand', 'sales')",
    "evaluate": "SELECT * FROM madlib_evaluate('demand', 'sales')",
}


def run(database: Database, counts: Sequence[int] = (10_000, 100_000)) -> None:
    print("\n| Series | Rows | Table, MB | Call | Seconds (CPU) | Peak MB of each process |")
    print("|---" * 6 + "|")
    for count in counts:
        database.run("DROP TABLE IF EXISTS sales; SELECT setseed(0)")
        database.run(f"CREATE TABLE sales AS {_SALES.format(count=count)}")
        database.run("VACUUM ANALYZE sales")
        size = database.value("SELECT pg_total_relation_size('sales')") / 1024**2
        for name, call in _CALLS.items():
            with database.another() as new:  # Its processes have no earlier peak.
                cost = _cost(new, call)
            print(f"| {count:,} | {count * _DAYS:,} | {size:.0f} | {name} | {cost} |", flush=True)


def run_horizons(database: Database, horizons: Sequence[int] = (250, 1000)) -> None:
    """Forecast 100 hourly series of 12,000 steps. Time and memory should grow no faster than the horizon."""
    print("\n| Horizon | Call | Seconds (CPU) | Peak MB of each process |")
    print("|---" * 4 + "|")
    database.run(f"DROP TABLE IF EXISTS loads; SELECT setseed(0); CREATE TABLE loads AS {_LOADS}")
    database.run("VACUUM ANALYZE loads")
    for horizon in horizons:
        calls = {
            "fit": f"""SELECT madlib_fit_series('loads', 'load', 'kwh', 'hour', '{{meter}}', horizon := {horizon},
                                                replace := true)""",
            "forecast": "SELECT count(*) FROM madlib_forecast('load', 'loads')",
        }
        for name, call in calls.items():
            with database.another() as new:
                print(f"| {horizon:,} | {name} | {_cost(new, call)} |", flush=True)


def _cost(database: Database, call: str) -> str:
    backend = database.value("SELECT pg_backend_pid()")
    with peak_megabytes(database) as peaks:
        started, cpu_started = time.perf_counter(), cpu_seconds_of(backend)
        database.run(call)
        seconds = time.perf_counter() - started
    memory = ", ".join(f"{process} {megabytes:.0f}" for process, megabytes in peaks.items())
    return f"{seconds:.1f} ({cpu_seconds_of(backend) - cpu_started:.1f}) | {memory}"
