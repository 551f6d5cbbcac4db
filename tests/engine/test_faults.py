"""Statements that are cancelled, workers that are killed and errors that are caught leave everything as it was."""

import json
import random
import time
from contextlib import closing

import pytest

from tests.support import small_model
from tests.support.database import Database
from tests.support.small_model import ENDLESS_FIT, FIT, contents, outputs
from tests.support.soak import SOAK, size, soak_only
from tests.support.watching import (
    PATIENCE,
    Processes,
    has_tensorflow,
    is_training,
    is_waiting_for_a_lock,
    require_local,
    running,
    wait_for_end,
    wait_until,
)

DEEP = json.dumps([{"class_name": "Dense", "config": {"units": 4}}] * 600)
STATEMENTS = {
    "import": ENDLESS_FIT,
    "reading": FIT.replace("'points'", "'slow_points'"),
    "compiling": FIT.replace("epochs", f"architecture := '{DEEP}', epochs"),
    "training": ENDLESS_FIT.replace("replace", "warm_start"),
    "storing": FIT,
    "evaluation": "SELECT * FROM madlib_evaluate('m', 'many_points')",
    "prediction": "SELECT count(madlib_predict('m', p)) FROM many_points p",
    "table prediction": "SELECT madlib_predict_table('m', 'many_points', 'answers', 'id')",
}
# A row this large goes to the connection's own worker, not to a shared one.
LARGE_ROW = """'{"x": 0.9, "colour": "red"' || repeat(' ', 2000000) || '}'"""
IN_OWN_WORKER = f"SELECT madlib_predict_raw('m', {LARGE_ROW})"
QUICK = [("import", "timeout"), ("compiling", "cancel"), ("training", "terminate")]
INTERRUPTIONS = size(QUICK, [(phase, way) for way in ("cancel", "timeout", "terminate") for phase in STATEMENTS])
# Each of these statements would run for minutes. The promise is one second, which `make soak` prints.
SLOWEST_STOP = 5


@pytest.fixture(scope="module", autouse=True)
def _model(db):
    require_local(db)
    small_model.create_model(db)
    db.run("CREATE VIEW slow_points AS SELECT p.* FROM points p WHERE pg_sleep(5 + x)::text = ''")
    db.run("CREATE VIEW many_points AS SELECT p.* FROM points p, points q, points r, points s")


@pytest.fixture(scope="module")
def victim(db):
    """Gives the connection that the faults strike. It is renewed only when it must be, as Keras takes long to load."""
    current = [Database(db.dsn, db.schema)]

    def connection(new=False):
        if new or current[0].connection.closed:
            current[0].close()
            current[0] = Database(db.dsn, db.schema)
        return current[0]

    yield connection
    current[0].close()


def fit_again(connection):
    """A fit gives the very same weights as before the fault."""
    connection.run("BEGIN")
    connection.run(FIT)
    weights = connection.value("SELECT md5(model_weights) FROM m")
    connection.run("ROLLBACK")
    assert weights == connection.value("SELECT md5(model_weights) FROM m")


def wait_for_phase(phase, db, other, processes):
    if phase == "import":
        wait_until(lambda: any(map(has_tensorflow, processes.workers())))
    elif phase == "training":
        wait_until(lambda: is_training(db, other))
    elif phase == "storing":
        wait_until(lambda: is_waiting_for_a_lock(db, other))
    else:
        time.sleep(1.5)


@pytest.mark.parametrize(("phase", "way"), INTERRUPTIONS)
def test_an_interruption_takes_effect_at_once(db, connect, victim, phase, way):
    other = victim(new=phase == "import")
    if phase != "import" and not any(map(has_tensorflow, Processes(other).workers())):
        fit_again(other)
    before, processes, timeout = contents(db), Processes(other), 10 if phase in ("training", "storing") else 2
    if phase == "storing":  # The summary is written last, when the model's old row is already gone.
        blocker = connect()
        blocker.run("BEGIN; LOCK m_summary IN SHARE MODE")
    if way == "timeout":
        other.run(f"SET statement_timeout = '{timeout}s'")

    struck = time.monotonic() + timeout
    with running(other, STATEMENTS[phase]) as statement:
        if way != "timeout":
            wait_for_phase(phase, db, other, processes)
        # A timeout may strike while the fork server still imports Keras, before there is a worker.
        wait_until(lambda: "prediction" in phase or processes.workers() or statement.done())
        workers = processes.workers()
        if way != "timeout":
            struck = time.monotonic()
            db.run(f"SELECT pg_{way}_backend({processes.backend})")
        error = statement.result(PATIENCE)
        latency = time.monotonic() - struck

    print(f"{way} while {phase}: {latency:.2f} s")
    assert latency < SLOWEST_STOP
    if phase == "storing":
        blocker.run("ROLLBACK")
    if way == "terminate":
        assert other.connection.closed
        wait_for_end([processes.backend, *workers])
        assert contents(db) == before
        return
    assert error.pgcode == "57014"
    assert ("statement timeout" if way == "timeout" else "user request") in str(error)
    assert "Traceback" not in str(error)
    other.run("RESET statement_timeout")
    if "madlib_fit" in STATEMENTS[phase] and phase != "storing":
        wait_for_end(workers)
    assert contents(other) == before
    fit_again(other)


@soak_only
def test_a_cancel_at_any_moment_of_a_large_fit(db, victim):
    small_model.create_points(db, 400_000, "large")
    other, moments = victim(), random.Random(2)
    before, latencies = contents(db), []
    for _ in range(12):
        with running(other, ENDLESS_FIT.replace("'points'", "'large'")) as statement:
            time.sleep(moments.uniform(0.05, 10))
            struck = time.monotonic()
            other.connection.cancel()
            assert statement.result(PATIENCE).pgcode == "57014"
            latencies.append(time.monotonic() - struck)
        assert contents(other) == before
    print(f"cancels of a fit on 400,000 rows: at worst {max(latencies):.2f} s")
    assert max(latencies) < SLOWEST_STOP


@soak_only
def test_a_worker_killed_at_any_moment_is_one_error(db, victim):
    other, moments = victim(), random.Random(1)
    before, expected = contents(db), outputs(db)
    for kill in range(size(2, 50)):
        mode = moments.choice(["replace", "warm_start"])
        processes = Processes(other)
        processes.kill_workers()  # So that the moment may fall in the import.
        wait_until(lambda: not processes.workers())  # noqa: B023
        sql = ENDLESS_FIT.replace("replace :=", f"shards := {moments.choice([1, 2]) if SOAK else 1}, {mode} :=")
        with running(other, sql) as statement:
            wait_until(processes.workers)
            if kill % 3 == 1:
                wait_until(lambda: is_training(db, other))
            time.sleep(moments.uniform(0, 0.3 if kill % 3 == 1 else size(2, 6)))
            processes.kill_workers()
            error = statement.result(PATIENCE)
        assert error.pgcode == "38000"
        assert "worker" in error.diag.message_primary
        assert "was killed" in error.diag.message_primary
        assert "Traceback" not in str(error)
        assert processes.workers() == []
        assert contents(other) == before
        assert outputs(other) == expected
    fit_again(other)


def test_a_worker_killed_among_predictions_is_at_worst_one_error(db, connect):
    other, expected = connect(), outputs(db)
    processes = Processes(other)
    with running(
        other, f"SELECT count(madlib_predict('m', {LARGE_ROW} || left(side, 0))) FROM many_points"
    ) as statement:

        def kill_until_noticed():  # One that dies between two rows is simply replaced.
            processes.kill_workers()
            return statement.done()

        time.sleep(1)
        wait_until(kill_until_noticed)
        assert "was killed" in statement.result().diag.message_primary
    assert outputs(other) == expected


def test_a_worker_killed_while_idle_is_replaced_unnoticed(connect):
    other = connect()
    expected = other.value(IN_OWN_WORKER)
    killed = Processes(other).kill_workers()
    assert killed
    wait_for_end(killed)
    assert other.value(IN_OWN_WORKER) == expected


def test_errors_caught_in_plpgsql_leave_nothing(db):
    before, expected = contents(db), outputs(db)
    db.run(
        """DO $$
        DECLARE caught int := 0;
        BEGIN
            BEGIN PERFORM madlib_fit('points', 'm', 'side', replace := true, optimizer := 'Nonsense()');
            EXCEPTION WHEN invalid_parameter_value THEN caught := caught + 1; END;
            BEGIN PERFORM madlib_predict('m', '{"x": "far", "colour": "red"}');
            EXCEPTION WHEN datatype_mismatch THEN caught := caught + 1; END;
            BEGIN
                PERFORM madlib_fit('points', 'm', 'side', epochs := 1, warm_start := true);
                PERFORM madlib_predict('m', p) FROM points p;
                PERFORM 1 / (caught - 2);
            EXCEPTION WHEN division_by_zero THEN caught := caught + 1; END;
            IF caught <> 3 THEN RAISE 'caught % errors', caught; END IF;
        END $$"""
    )
    assert contents(db) == before
    assert outputs(db) == expected


def test_a_savepoint_undoes_a_fit_and_a_failure(db):
    settings = (
        "SELECT name, setting FROM pg_settings WHERE name NOT LIKE '%.%' AND name <> 'gp_command_count' ORDER BY 1"
    )
    before, expected, settings_before = contents(db), outputs(db), db.rows(settings)
    db.run("BEGIN; SAVEPOINT start")
    assert db.error("SELECT madlib_predict_table('m', 'points', 'm_summary', 'id')").sqlstate == "42P07"
    db.run("ROLLBACK TO start")
    db.run(FIT.replace("epochs", "seed := 5, epochs"))
    assert db.rows(settings) == settings_before
    assert outputs(db) != expected
    db.run("ROLLBACK TO start")
    assert outputs(db) == expected
    db.run("COMMIT")
    assert contents(db) == before


def test_a_failure_in_mid_evaluation_does_not_spoil_the_next(db):
    evaluate = "SELECT * FROM madlib_evaluate('m', '{}')"
    expected = db.rows(evaluate.format("points"))
    db.run("CREATE VIEW spoilt AS SELECT CASE WHEN id = 77 THEN 'Infinity' ELSE x END AS x, colour, side FROM points")
    assert "infinity" in db.error(evaluate.format("spoilt")).message_primary
    assert dict(db.rows(evaluate.format("points"))) == pytest.approx(dict(expected))


def test_a_closed_connection_takes_its_workers_along(db):
    with closing(Database(db.dsn, db.schema)) as other:
        other.run(IN_OWN_WORKER)
        workers = Processes(other).workers()
    assert workers
    wait_for_end(workers)
