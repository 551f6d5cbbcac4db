"""The server under test: PGKERAS_TEST_DSN says where it listens, and PG_CONFIG where its programs are."""

import functools
import os
import secrets
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from psycopg2.extensions import make_dsn

from tests.support.database import Database


def server_dsn():
    if not os.environ.get("PGKERAS_TEST_DSN"):
        pytest.fail("This test needs a server: run `make test`, or set PGKERAS_TEST_DSN.", pytrace=False)
    return os.environ["PGKERAS_TEST_DSN"]


@functools.cache
def server_bin():
    """The directory of psql, pg_dump, pg_basebackup and the rest."""
    return Path(subprocess.check_output([os.environ.get("PG_CONFIG", "pg_config"), "--bindir"], text=True).strip())


@functools.cache
def is_greenplum():
    with closing(Database(server_dsn())) as server:
        return server.is_greenplum


def create_extension(database):
    database.run("CREATE EXTENSION IF NOT EXISTS plpython3u")
    database.run("CREATE SCHEMA madlib")
    database.run("CREATE EXTENSION pgkeras SCHEMA madlib")


@contextmanager
def scratch_database(options="ENCODING 'UTF8'"):
    """The DSN of a new, empty database, which is dropped on the way out."""
    name = f"pgkeras_test_{secrets.token_hex(4)}"
    with closing(Database(server_dsn())) as server:
        server.run(f"CREATE DATABASE {name} TEMPLATE template0 {options}")
    try:
        yield make_dsn(server_dsn(), dbname=name)
    finally:
        with closing(Database(server_dsn())) as server:
            server.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
            server.run(f"DROP DATABASE {name}")
