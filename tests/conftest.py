"""Fixtures for tests on a real server. A test that uses none of them runs without one."""

import secrets
from contextlib import closing

import hypothesis
import pytest
from psycopg2.extensions import TRANSACTION_STATUS_IDLE, make_dsn

from pgkeras import telemetry

telemetry.turn_off()  # Some tests open an encoder in this process.
pytest.register_assert_rewrite("tests.support")

from tests.support import server  # noqa: E402
from tests.support.database import Database  # noqa: E402

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("greenplum_only") and not server.is_greenplum():
        pytest.skip("needs Greenplum")
    if (marker := item.get_closest_marker("postgres_only")) and server.is_greenplum():
        pytest.skip(*marker.args, **marker.kwargs)


@pytest.fixture(scope="session")
def _shared_connection():
    with server.scratch_database() as dsn, closing(Database(dsn)) as database:
        server.create_extension(database)
        yield database


@pytest.fixture(scope="module")
def db(_shared_connection):
    """The run's one connection, so that its worker stays warm, on a schema of this module's own."""
    schema = f"test_{secrets.token_hex(4)}"
    _shared_connection.run(f"CREATE SCHEMA {schema}")
    _shared_connection.use_schema(schema)
    _shared_connection.notices.clear()  # A module's fixtures run before _fresh_start.
    yield _shared_connection
    _shared_connection.run(f"RESET ROLE; RESET ALL; DROP SCHEMA {schema} CASCADE")
    scratch = "SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema() AND relname ~ '^pgkeras_'"
    assert not _shared_connection.column(scratch), "a call has left a temporary table"


@pytest.fixture(autouse=True)
def _fresh_start(request):
    """Each test starts with no notices, and outside any transaction that a failed test left open."""
    database = request.getfixturevalue("db") if "db" in request.fixturenames else None
    if database:
        database.notices.clear()
    yield
    if database and database.connection.info.transaction_status != TRANSACTION_STATUS_IDLE:
        database.run("ROLLBACK")


@pytest.fixture
def connect(db):
    """Opens further connections like `db`, which are closed after the test. `database` is a name or a DSN."""
    opened = []

    def open_connection(role=None, database=None):
        dsn = database if database and "=" in database else make_dsn(db.dsn, dbname=database)
        opened.append(Database(dsn, db.schema))
        if role:
            opened[-1].run(f"SET ROLE {db.quote(role)}")
        return opened[-1]

    yield open_connection
    for other in opened:
        other.close()
