"""The benchmarks' database and its tables."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import psycopg2
from psycopg2.extensions import make_dsn

_NAME = "pgkeras_bench"
_FASHION_ROWS = Path(__file__).parent.parent / "examples" / "fashion_mnist_rows.py"

# No public table of this size ships in a package, so it is made: twelve numbers, five texts, two booleans and a date.
_MIXED = """
SELECT id, n1, n2, n3, n4, n5, n6, n7, n8, i1, i2, price, nullif(i3, 0) AS visits, 'r' || i1 % 8 AS region,
       'plan ' || i3 % 4 AS plan, 'shop ' || i2 % 30 AS shop, nullif('c' || i2 % 7, 'c0') AS channel,
       'os' || i1 % 3 AS device, n1 > n2 AS member, i3 % 2 = 0 AS online, date '2020-01-01' + i2 AS day,
       (n1 * n2 + sin(6 * n3) / 2 + (i1 % 8 < 3)::int * n4 + price / 400 + noise / 2 > 0.8)::int AS label
FROM (
    SELECT id, random() AS n1, random() AS n2, random() AS n3, random() AS n4, random()::real AS n5,
           random()::real AS n6, 1000 * random() AS n7, ln(1 - random()) AS n8, (random() * 500)::int AS i1,
           (random() * 1500)::int AS i2, (random() * 9)::int AS i3, (random() * 100)::numeric(6, 2) AS price,
           random() AS noise
    FROM generate_series(1, {rows}) id
) drawn"""
_DERIVED = {
    "mixed": _MIXED.format(rows=1_000_000),
    "mixed_test": _MIXED.format(rows=50_000),
    "mixed_tenth": _MIXED.format(rows=100_000),
}


class Database:
    def __init__(self, dsn: str) -> None:
        self.dsn = dsn
        self.connection = psycopg2.connect(dsn, options="-c search_path=public,madlib")
        self.connection.autocommit = True

    def rows(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters or None)
            return list(cursor.fetchall()) if cursor.description else []

    def run(self, sql: str, *parameters: Any) -> None:
        self.rows(sql, *parameters)

    def value(self, sql: str, *parameters: Any) -> Any:
        return self.rows(sql, *parameters)[0][0]

    def another(self) -> closing[Database]:
        return closing(Database(self.dsn))

    def close(self) -> None:
        self.connection.close()

    @property
    def is_greenplum(self) -> bool:
        return "Greenplum" in self.value("SELECT version()")

    def require(self, *tables: str) -> None:
        for table in tables:
            if self.value("SELECT count(*) FROM pg_class WHERE relname = %s", table):
                continue
            if table in _DERIVED:
                self.run(f"SELECT setseed(0); CREATE TABLE {table} AS {_DERIVED[table]}")
            else:
                self._load_fashion(table)
            self.run(f"VACUUM ANALYZE {table}")

    def _load_fashion(self, table: str) -> None:
        self.run("CREATE TEMP TABLE named (id int, image real[], label text)")
        command = [sys.executable, str(_FASHION_ROWS), "train" if table == "fashion" else "t10k"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as rows, self.connection.cursor() as cursor:
            cursor.copy_expert("COPY named FROM STDIN", rows.stdout)
        if rows.returncode:
            sys.exit("The benchmarks need Debian's package dataset-fashion-mnist.")
        self.run(
            f"""CREATE TABLE {table} AS SELECT id, image, number AS label FROM named JOIN (
                    SELECT label, rank() OVER (ORDER BY label)::int - 1 AS number FROM named GROUP BY label
                ) classes USING (label); DROP TABLE named"""
        )


@contextmanager
def bench_database(keep: bool) -> Iterator[Database]:
    server_dsn = os.environ["PGKERAS_TEST_DSN"]
    with closing(Database(server_dsn)) as server:
        if not server.value("SELECT count(*) FROM pg_database WHERE datname = %s", _NAME):
            server.run(f"CREATE DATABASE {_NAME}")
        with closing(Database(make_dsn(server_dsn, dbname=_NAME))) as database:
            database.run("CREATE EXTENSION IF NOT EXISTS plpython3u; DROP SCHEMA IF EXISTS madlib CASCADE")
            database.run("CREATE SCHEMA madlib; CREATE EXTENSION pgkeras SCHEMA madlib")
            yield database
        if not keep:
            server.run(f"DROP DATABASE {_NAME}")
