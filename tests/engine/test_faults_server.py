"""Crashes, a standby and the administrator's settings, on a server of this module's own."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support import small_model
from tests.support.small_model import ENDLESS_FIT, FIT, PREDICT, contents, outputs, predict
from tests.support.soak import soak_only
from tests.support.throwaway import SECRET, throwaway_server
from tests.support.watching import (
    PATIENCE,
    Processes,
    fork_servers,
    has_tensorflow,
    require_local,
    running,
    status,
    wait_for_end,
    wait_until,
)

pytestmark = pytest.mark.postgres_only("starts a single PostgreSQL server of its own")
EVALUATE = "SELECT * FROM madlib_evaluate('m', 'points')"


@pytest.fixture(scope="module")
def _server(db):
    require_local(db)
    with throwaway_server() as server:
        first = server.connect()
        small_model.create_model(first)
        server.scores = first.rows(EVALUATE)
        yield server


@pytest.fixture
def server(_server):
    yield _server
    _server.disconnect()
    _server.configure()


def test_workers_write_no_files(server):
    assert list(server.scratch.iterdir()) == []


def test_a_worker_inherits_no_descriptors_or_secrets(server):
    server.configure(shared_workers=0)
    db = server.connect()
    predict(db)
    processes = Processes(db)
    backend, worker = (Path(f"/proc/{pid}") for pid in [processes.backend, *processes.workers()])
    names = {entry.partition("=")[0] for entry in (worker / "environ").read_text().split("\0") if entry}
    assert names == {"LANG", "PATH", "TMPDIR"}
    db.run(f"DO LANGUAGE plpython3u $$import os; assert os.environ['PGPASSWORD'] == '{SECRET}'$$")

    theirs, ours = ({link.name: os.readlink(link) for link in (each / "fd").iterdir()} for each in (backend, worker))
    assert set(ours.values()) & set(theirs.values()) <= {os.devnull, ours["2"]}
    assert ours["2"] != theirs["2"]
    assert len(ours) == 5  # The standard three, the socket to its backend and its slot.
    assert str(server.data) not in os.readlink(worker / "cwd") + (worker / "maps").read_text()
    assert "SYSV" not in (worker / "maps").read_text()
    assert (worker / "oom_score_adj").read_text() == "1000\n"


def test_workers_are_forked_from_one_process_that_has_no_threads_and_ends_by_itself(server):
    server.configure(idle_seconds=3)
    first, second = server.connect(), server.connect()
    for db in first, second:
        db.run("BEGIN")
        assert db.rows(EVALUATE) == server.scores
        db.run(FIT)
        (worker,) = Processes(db).workers()
        db.parent = int(status(worker)["PPid"])
        db.run("ROLLBACK")
    assert first.parent == second.parent and first.parent in fork_servers(first)
    assert has_tensorflow(first.parent) and status(first.parent)["Threads"] == "1"
    wait_for_end([first.parent])
    assert first.rows(EVALUATE) == server.scores


def test_a_shell_waits_for_a_daemon_only_where_a_postmaster_would_adopt_it(db, server):
    def has_shell(connection):
        """A shell that waits has the daemon's command as its arguments."""
        processes = Processes(connection)
        wait_until(lambda: len(processes.workers()) == 1)  # One that was replaced is listed until it is reaped.
        (worker,) = processes.workers()
        parent = status(status(worker)["PPid"])["PPid"]
        return b"\0forks\0" in Path(f"/proc/{parent}/cmdline").read_bytes()

    adopting = server.connect()
    adopting.rows(EVALUATE)
    assert has_shell(adopting)
    small_model.create_model(db)
    db.rows(EVALUATE)
    assert not has_shell(db)


def test_a_killed_fork_server_is_one_error_and_takes_its_workers_along(server):
    db, witness = server.connect(), server.connect()
    with running(db, ENDLESS_FIT) as statement:
        (worker,) = wait_until(Processes(db).workers)
        os.kill(int(status(worker)["PPid"]), signal.SIGKILL)
        assert "was killed" in statement.result(PATIENCE).diag.message_primary
    wait_for_end([worker])
    assert db.rows(EVALUATE) == witness.rows(EVALUATE) == server.scores
    assert "terminating any other" not in server.log()


def test_a_postmaster_that_inherits_a_worker_does_not_take_its_end_for_a_crash(server):
    witness, leaver = server.connect(), server.connect()
    processes = Processes(leaver)
    with running(leaver, ENDLESS_FIT) as statement:
        (worker,) = wait_until(lambda: [pid for pid in processes.workers() if has_tensorflow(pid)])
        witness.run(f"SELECT pg_terminate_backend({processes.backend})")
        statement.result(PATIENCE)
    wait_until(lambda: not Path(f"/proc/{worker}").exists())  # Until the postmaster has collected it.
    assert predict(witness) in ("left", "right")
    assert "terminating any other" not in server.log()


def test_a_killed_backend_takes_its_workers_along(server):
    db = server.connect()
    before, processes = contents(db), Processes(db)
    with running(db, ENDLESS_FIT) as statement:
        workers = wait_until(lambda: [pid for pid in processes.workers() if has_tensorflow(pid)])
        os.kill(processes.backend, signal.SIGKILL)
        statement.result(PATIENCE)
    wait_for_end(workers)
    wait_until(lambda: "reinitializing" in server.log())  # As PostgreSQL does after any backend's crash.
    server.wait_until_ready()
    assert contents(server.connect()) == before


def test_a_standby_predicts_and_evaluates_and_follows_a_new_model(server):
    primary = server.connect()
    small_model.copy_model(primary, "followed")
    with throwaway_server(standby_of=server) as standby_server:
        standby = standby_server.connect()
        assert standby.value("SELECT pg_is_in_recovery()")
        assert outputs(standby) == outputs(primary)
        assert standby.rows(EVALUATE) == server.scores
        score = "SELECT * FROM madlib_score('m', 'points', 'id')"
        assert standby.rows(score) == primary.rows(score)
        assert predict(standby, "followed") != "new"
        small_model.relabel(primary, "followed", "new")
        wait_until(lambda: predict(standby, "followed") == "new")
        assert standby.error(FIT).sqlstate == "25006"


def test_an_idle_worker_exits_and_the_next_prediction_starts_another(server):
    server.configure(idle_seconds=2, shared_workers=0)
    db = server.connect()
    expected = outputs(db)
    (worker,) = Processes(db).workers()
    wait_for_end([worker])
    assert outputs(db) == expected


def test_only_the_administrator_can_change_the_number_of_workers(server):
    server.configure(max_workers=2, shared_workers=0, wait_seconds=0)
    first, second, third = (server.connect() for _ in range(3))
    expected = predict(first)
    predict(second)
    third.run("SET pgkeras.max_workers = 100")
    error = third.error(PREDICT.format("m"))
    assert error.sqlstate == "53400"
    assert "limit of 2" in error.message_primary
    assert third.error(FIT).sqlstate == "53400"

    wait_for_end(Processes(second).kill_workers())
    assert predict(third) == expected
    assert second.error(PREDICT.format("m")).sqlstate == "53400"
    server.configure(max_workers=3, shared_workers=0)
    assert predict(second) == expected


@soak_only
def test_a_worker_out_of_memory_is_one_error_and_limits_hold_under_the_cap(server):
    server.configure(max_worker_megabytes=1500)
    db = server.connect()
    before, expected = contents(db), outputs(db)

    def fit(*units):
        layers = json.dumps([{"class_name": "Dense", "config": {"units": each}} for each in units])
        return db.error(FIT.replace("epochs", f"architecture := '{layers}', epochs"))

    assert fit(10**9).sqlstate == "54000"  # The size is checked before it is allocated.
    error = fit(20_000, 20_000)  # 1.6 GB: within the limit on weights, and above the cap.
    assert (error.sqlstate, "out of memory" in error.message_primary) == ("53200", True), error.message_primary
    assert not any(int(status(pid)["VmRSS"].split()[0]) > 1024**2 for pid in Processes(db).workers())
    assert contents(db) == before
    assert outputs(db) == expected


@pytest.mark.parametrize("megabytes", [20, 150])
def test_a_cap_too_low_to_start_under_is_reported_as_such(server, megabytes):
    server.configure(max_worker_megabytes=megabytes)
    error = server.connect().error(FIT)
    assert "max_worker_megabytes" in error.message_hint, (error.message_primary, error.message_detail)


@pytest.mark.parametrize(
    "setting",
    [
        {"max_workers": "8"},
        {"idle_seconds": 0},
        {"shared_workers": -1},
        {"wait_seconds": "long"},
        {"max_worker_megabytes": 1.5},
        {"worker_environment": {"A": 1}},
        {"x": 1},
    ],
)
def test_a_mistake_in_the_settings_names_the_file_and_the_key(server, setting):
    server.configure(**setting)
    error = server.connect().error(PREDICT.format("m"))
    assert "pgkeras.json" in error.message_primary
    assert next(iter(setting)) in error.message_detail
