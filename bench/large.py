"""A model with 600 MB of weights, from training to restore, with each process's peak memory."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from psycopg2.extensions import make_dsn

from bench.database import Database
from bench.memory import peak_megabytes
from bench.networks import dense

_NETWORK = json.dumps([dense(12_300)] * 2)
_FIT = """SELECT madlib_fit('large.points', 'large.model', 'label', architecture := %s, epochs := 1, buffer_size := 20,
                            batch_size := 64, optimizer := 'Adam(learning_rate=0.00002)', shards := {})"""
_PREDICT = "SELECT id, madlib_predict_raw('large.model', p) FROM large.points p WHERE id <= 4 ORDER BY id"


def run(database: Database, shards: int) -> None:
    database.run("DROP SCHEMA IF EXISTS large CASCADE; CREATE SCHEMA large")
    database.run(
        "CREATE TABLE large.points AS SELECT id, sin(id) AS x, sin(id) > 0 AS label FROM generate_series(1, 120) id"
    )
    _step(database, f"fit on {shards} shards", _FIT.format(shards), _NETWORK)
    print("stored MB:", database.rows("SELECT section, sum(length(bytes)) / 1000000 FROM large.model_state GROUP BY 1"))
    print(_step(database, "evaluate", "SELECT * FROM madlib_evaluate('large.model', 'large.points')")[:2])
    _step(
        database, "predict a table", "SELECT madlib_predict_table('large.model', 'large.points', 'large.scored', 'id')"
    )
    before = _step(database, "predict rows", _PREDICT)
    if _after_dump_and_restore(database) != before:
        sys.exit("The restored model predicts otherwise.")
    print("pg_dump and restore: the same predictions")
    database.run("DROP SCHEMA large CASCADE")


def _step(database: Database, title: str, sql: str, *parameters: str) -> list[tuple[object, ...]]:
    started = time.time()
    with database.another() as new, peak_megabytes(new) as peaks:
        if new.is_greenplum:
            new.run("SET gp_max_plan_size = '200kB'")
        rows = new.rows(sql, *parameters)
    sizes = ", ".join(f"{name} {size:.0f}" for name, size in sorted(peaks.items()))
    print(f"{title}: {time.time() - started:.0f} s; peak MB: {sizes}", flush=True)
    return rows


def _after_dump_and_restore(database: Database) -> list[tuple[object, ...]]:
    programs = Path(subprocess.check_output([os.environ.get("PG_CONFIG", "pg_config"), "--bindir"], text=True).strip())
    copy = make_dsn(database.dsn, dbname="pgkeras_bench_restored")
    database.run("DROP DATABASE IF EXISTS pgkeras_bench_restored")
    database.run("CREATE DATABASE pgkeras_bench_restored")
    with tempfile.NamedTemporaryFile() as dump, closing(Database(copy)) as restored:
        restored.run("CREATE EXTENSION plpython3u; CREATE SCHEMA madlib; CREATE EXTENSION pgkeras SCHEMA madlib")
        subprocess.run([programs / "pg_dump", "-Fc", "-Z0", "-n", "large", "-f", dump.name, database.dsn], check=True)
        subprocess.run([programs / "pg_restore", "--exit-on-error", "-d", copy, dump.name], check=True)
        rows = restored.rows(_PREDICT)
    database.run("DROP DATABASE pgkeras_bench_restored")
    return rows
