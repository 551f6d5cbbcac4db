"""Weights never enter a plan, by either method alone, and the check for that can fail."""

import json
import re

import psycopg2
import pytest

from pgkeras.db.dialect import dialect_for, is_greenplum_6
from pgkeras.errors import PgKerasError
from tests.support.soak import soak_only
from tests.support.watching import COUNT_WORKERS

# 400 kB of weights, which do not compress: twice the plan size that Greenplum is allowed here.
WIDE = json.dumps([{"class_name": "Dense", "config": {"units": 316}}] * 2)
FIT = f"SELECT madlib_fit('points', 'model', 'label', epochs := 1, shards := 2, architecture := '{WIDE}', {{}} := true)"
JOB = [
    FIT.replace("{}", "replace"),
    FIT.replace("{}", "warm_start"),
    "SELECT * FROM madlib_evaluate('model', 'points')",
    "SELECT count(madlib_predict('model', p)) FROM points p WHERE id < 10",
    "SELECT madlib_predict_table('model', 'points', 'scored', 'id'); DROP TABLE scored",
]
# A fit's first messages are small, and would warm its messenger up by themselves.
FIRST_MESSAGE = """DO $$
import os
plpy.execute("SELECT madlib._pgkeras_exchange(0, NULL, NULL)")
from pgkeras.db import carrier
from pgkeras.db.session import Session
carrier.messenger(Session(plpy, "madlib")).run('{"job": "", "deliveries": []}', os.urandom(400_000))
$$ LANGUAGE plpython3u"""


@pytest.fixture(scope="module", autouse=True)
def _points(db):
    # On a large, analysed table the server is keenest on custom plans.
    db.run(
        """CREATE TABLE points AS SELECT i AS id, sin(i) AS x, cos(3 * i) AS y, sin(i) > 0 AS label
           FROM generate_series(1, 20000) i; ANALYZE points"""
    )


def leaks(db, method, statement):
    """Whether the server says that a plan of the statement held a large value."""
    db.notices.clear()
    watch = "gp_max_plan_size = '200kB'" if db.is_greenplum else "debug_print_plan = on; SET client_min_messages = log"
    db.run(f"SET pgkeras.generic_plans = {method}; SET debug_pretty_print = off; SET {watch}")
    try:
        db.run(statement)
    except psycopg2.Error as error:
        assert "Query plan size limit exceeded" in str(error)
        return True
    finally:
        db.run("RESET ALL")
        db.use_schema(db.schema)
    sizes = [int(size) for plan in db.notices for size in re.findall(r":constvalue\s+(\d+)", plan)]
    assert sizes or db.is_greenplum
    return max(sizes, default=0) > 200_000


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("PostgreSQL 9.4.24 (Greenplum Database 6.3.0 build commit:aabd)", True),
        ("PostgreSQL 8.3.23 (Greenplum Database 5.24.0 build commit:bdca)", False),
        ("PostgreSQL 12.12 (Greenplum Database 7.1.0 build commit:e7c2)", False),
        ("PostgreSQL 10.7", False),
        ("PostgreSQL 16.6 on x86_64-pc-linux-gnu", False),
    ],
)
def test_greenplum_6_is_recognised(version, expected):
    assert is_greenplum_6(version) is expected


def test_greenplum_5_is_refused():
    with pytest.raises(PgKerasError, match="Greenplum 5 is not supported") as refusal:
        dialect_for("PostgreSQL 8.3.23 (Greenplum Database 5.24.0 build commit:bdca)")
    assert refusal.value.sqlstate == "0A000"


@soak_only
def test_each_method_alone_keeps_weights_out_and_changes_no_result(db):
    weights = set()
    for method in "warm_up", "force":
        assert [statement for statement in [*JOB, FIRST_MESSAGE] if leaks(db, method, statement)] == []
        weights.add(db.value("SELECT md5(model_weights) FROM model WHERE length(model_weights) > 400000"))
        counts = [db.value(f"SELECT count(*) FROM {table}") for table in ("model", "model_summary", "model_state")]
        assert counts == [1, 1, 1]
    assert len(weights) == 1


@pytest.mark.parametrize("statement", [JOB[0], FIRST_MESSAGE], ids=["insert", "message"])
def test_the_check_fails_with_both_methods_off(db, statement):
    assert leaks(db, "off", statement)


@pytest.mark.greenplum_only
@pytest.mark.parametrize(("method", "expected"), [("warm_up", False), ("force", False), ("off", True)])
def test_weights_stay_out_of_plans_where_orca_cannot_be_turned_off(db, method, expected):
    if db.value("SHOW optimizer") == "off":
        pytest.skip("this server does not plan with ORCA")
    statements = [FIRST_MESSAGE, *JOB]
    assert any(leaks(db, method, f"SET optimizer_control = off; {each}") for each in statements) is expected


def test_the_default_needs_no_setting(db):
    assert not leaks(db, "DEFAULT", FIRST_MESSAGE)
    assert db.value("SHOW plan_cache_mode") == "auto"


def test_the_warm_up_starts_no_worker(connect):
    fresh = connect()
    fresh.run(COUNT_WORKERS)
    assert not leaks(fresh, "warm_up", FIRST_MESSAGE)
    sites = " UNION ALL SELECT pg_temp.workers() FROM gp_dist_random('gp_id')" if fresh.is_greenplum else ""
    assert set(fresh.column(f"SELECT pg_temp.workers(){sites}")) == {0}
