"""However a call of any public function is interrupted, its connection goes on working, and so does the server."""

import threading
import time

import psycopg2.errors
import pytest

from tests.support import calls, small_model
from tests.support.soak import SOAK, size

REPEATS = size(1, 25)
# These take seconds, so `make test` gives each a timeout, a cancel and one of the other interruptions.
SLOW = ["madlib_version", "madlib_fit", "madlib_cross_validate", "madlib_keras_fit", "madlib_keras_automl"]
SLOW += ["madlib_keras_fit_multiple_model"]


@pytest.fixture(scope="module", autouse=True)
def _inputs(db):
    calls.prepare(db)
    db.run("CREATE TABLE work (n int)")
    yield
    db.run("DROP SCHEMA outputs CASCADE")


def rows_of(db, call):
    """A query that has more to do after its first row."""
    returns_set = db.value("SELECT bool_or(proretset) FROM pg_proc WHERE proname = %s", [calls.name_of(call)])
    value, source = (
        ("each_row", f"{call} each_row")
        if returns_set
        else (f"CASE i WHEN 1 THEN {call}::text END", "generate_series(1, 2) i")
    )
    return f"SELECT {value}::text AS v FROM {source}"


def outer_error(db, query):
    """The second branch is for a call that gives no row."""
    rows = f"({query} OFFSET 0) UNION ALL SELECT random()::text"
    assert db.error(f"SELECT concat(v, 'x')::int FROM ({rows}) q").sqlstate == "22P02"


def half_read(db, query, hold=""):
    db.run(f"BEGIN; INSERT INTO work VALUES (1); DECLARE k CURSOR {hold} FOR {query}")
    db.run("FETCH 1 FROM k")


def cursor_and_commit(db, query):
    half_read(db, query)
    db.run("COMMIT")
    return 1


def cursor_and_rollback(db, query):
    half_read(db, query)
    db.run("ROLLBACK")


def cursor_and_savepoint(db, query):
    db.run(f"BEGIN; INSERT INTO work VALUES (1); DECLARE k CURSOR FOR {query}")
    db.run("SAVEPOINT s; FETCH 1 FROM k; ROLLBACK TO s")
    db.run("FETCH 1 FROM k")
    db.run("COMMIT")
    return 1


def cursor_with_hold(db, query):
    half_read(db, query, "WITH HOLD")
    db.run("COMMIT")
    db.run("FETCH 1 FROM k")
    db.run("CLOSE k")
    return 1


def commit_in_a_loop(db, query):
    loop = f"FOR r IN {query} LOOP COMMIT; END LOOP"
    db.run(f"DO $do$ DECLARE r record; BEGIN INSERT INTO work VALUES (1); {loop}; END $do$")
    return 1


def is_greenplums_own_cancel(error):
    """It reports an internal error if a cancel strikes as a subtransaction ends, or before a function's first line."""
    context = error.diag.context or ""
    before_any_line = str(error).startswith("KeyboardInterrupt") and ", line " not in context
    return before_any_line or "already processed" in str(error)


def until_cancelled(db, sql):
    try:
        db.run(sql)
    except psycopg2.Error as error:
        assert error.pgcode == "57014" or (db.is_greenplum and is_greenplums_own_cancel(error)), error
        return True
    return False


def timeout(db, query, seconds):
    db.run("BEGIN")
    db.run(f"SET LOCAL statement_timeout = {1 + round(1000 * seconds)}")
    assert until_cancelled(db, endless(query))
    db.run("ROLLBACK")
    db.run("SELECT 1")  # Greenplum now restores its segments' settings, and drops the segments if that is cancelled.


def cancel(db, query, seconds):
    ended = threading.Event()

    def keep_cancelling():
        wait = seconds
        while not ended.wait(wait):  # One that comes before the statement has begun is lost.
            db.connection.cancel()
            wait = 1

    canceller = threading.Thread(target=keep_cancelling)
    canceller.start()
    try:
        assert until_cancelled(db, endless(query))
    finally:
        ended.set()
        canceller.join()
    while until_cancelled(db, "SELECT pg_sleep(0.001)"):
        pass


def endless(query):
    return f"DO $do$ DECLARE r record; BEGIN LOOP FOR r IN {query} LOOP END LOOP; END LOOP; END $do$"


def test_the_examples_cover_every_public_function(db):
    assert calls.functions_called(db, calls.REPEATABLE) == calls.public_functions(db)


def test_no_python_function_returns_a_set(db):
    """It would keep a Python object between calls, which the server may end in any way."""
    languages = "SELECT lanname FROM pg_proc p JOIN pg_language l ON l.oid = prolang JOIN pg_extension e ON "
    found = set(db.column(f"{languages} extnamespace = pronamespace WHERE extname = 'pgkeras' AND proretset"))
    assert "plpgsql" in found
    assert "plpython3u" not in found


def test_errors_above_madlib_score_leave_the_connection_sound(db):
    for _ in range(30):
        assert db.error("SELECT prediction::int FROM madlib_score('amount', 'points', 'id')").sqlstate == "22P02"
    assert db.value("SELECT count(*) FROM madlib_score('amount', 'points', 'id')") == 120


def test_every_function_through_every_interruption(db, connect):
    bystander, backend = connect(), db.value("SELECT pg_backend_pid()")
    endings = [outer_error, cursor_and_commit, cursor_and_rollback, cursor_and_savepoint, cursor_with_hold]
    endings += [] if db.is_greenplum else [commit_in_a_loop]  # Greenplum 6 cannot commit inside a block.
    commits, durations = 0, {}
    for number, call in enumerate(calls.REPEATABLE):
        query, started = rows_of(db, call), time.monotonic()
        chosen = endings * REPEATS if SOAK or calls.name_of(call) not in SLOW else [endings[number % len(endings)]]
        for ending in chosen:
            commits += ending(db, query) or 0
        durations[query] = (time.monotonic() - started) / len(chosen)
        calls.clear_outputs(db)
    # These end the worker, so they come last. They strike at moments spread over the length of a call.
    for query, seconds in durations.items():
        for repeat in range(REPEATS):
            timeout(db, query, seconds * (repeat + 0.3) / REPEATS)
            cancel(db, query, seconds * (repeat + 0.6) / REPEATS)

    assert db.value("SELECT count(*) FROM work") == commits
    assert db.value("SELECT count(*) FROM pg_tables WHERE schemaname = 'outputs'") == 0
    db.run(small_model.FIT.replace("'m'", "'after'"))
    assert small_model.predict(db, "after") in ("left", "right")
    assert (db.value("SELECT pg_backend_pid()"), bystander.value("SELECT 1")) == (backend, 1)
