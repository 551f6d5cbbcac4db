"""Shared workers, waiting for a slot, short timeouts and many models, on a server of this module's own."""

import os
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pgkeras.engine.site.slots import WAITING
from pgkeras.protocol import frame_pieces, read_frame
from pgkeras.spec.messages.codec import to_header
from pgkeras.spec.messages.serving import Applied, PredictRow
from tests.support import small_model
from tests.support.roles import acting_as, ordinary_role
from tests.support.small_model import PREDICT, copy_model, outputs, predict, relabel
from tests.support.soak import size, soak_only
from tests.support.throwaway import throwaway_server
from tests.support.watching import (
    PATIENCE,
    Processes,
    cpu_seconds,
    has_tensorflow,
    require_local,
    running,
    shared_workers,
    status,
    wait_for_end,
    wait_until,
)

pytestmark = pytest.mark.postgres_only("starts a single PostgreSQL server of its own")
NEEDS_KERAS = '[{"class_name": "Dense", "config": {"units": 400}}, {"class_name": "LayerNormalization"}, \
                {"class_name": "Dense", "config": {"units": 400}}]'
HOLD = """SELECT madlib._pgkeras_exchange(0, '{"job": "j", "deliveries": [{"to": [{"site": 0, "rank": 0}],
          "header": {"op": "Hold", "import_keras": false}}]}', NULL)"""


@pytest.fixture(scope="module")
def _server(db):
    """The models are trained where Keras is loaded already."""
    require_local(db)
    small_model.create_model(db)
    db.run("SELECT madlib_fit('points', 'heavy', 'side', epochs := 1, architecture := %s)", [NEEDS_KERAS])
    with throwaway_server() as server:
        other = server.connect()
        small_model.create_points(other)
        for model in "m", "heavy":
            small_model.send_model(db, other, model)
        yield server


@pytest.fixture
def server(_server):
    _server.configure(shared_workers=1)
    yield _server
    _server.disconnect()


def listening_name(server, worker):
    inodes = {os.readlink(link) for link in Path(f"/proc/{worker}/fd").iterdir()}
    sockets = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()[1:]]
    name = next(Path(fields[7]).name for fields in sockets if f"socket:[{fields[6]}]" in inodes and fields[7:])
    return str(next(server.temporary.glob(f"*/{name}")))


def test_many_connections_share_one_worker_while_every_slot_is_held(db, server):
    server.configure(shared_workers=1, max_workers=1, wait_seconds=0)
    server.connect().run(HOLD)
    connections = [server.connect() for _ in range(size(8, 90))]
    with ThreadPoolExecutor(len(connections)) as pool:
        assert list(pool.map(outputs, connections)) == [outputs(db)] * len(connections)
    assert connections[0].value("SELECT count(*) FROM madlib_score('m', 'points', 'id')") == 120
    assert not any(Processes(each).workers() for each in connections)
    assert not any(map(has_tensorflow, shared_workers(connections[0])))


def test_nothing_that_only_applies_a_default_model_starts_keras(server):
    server.configure(wait_seconds=59)  # New settings get a new fork server, which has not imported Keras.
    db = server.connect()
    for function in "evaluate", "importance", "confusion", "roc", "drift":
        assert db.rows(f"SELECT * FROM madlib_{function}('m', 'points')")
    assert db.rows("SELECT * FROM madlib_compare('m', 'm', 'points')")
    assert db.rows("SELECT * FROM madlib_effects('m', 'points', 'x')")
    assert db.rows("SELECT madlib_explain('m', p) FROM points p WHERE id = 1")
    assert db.rows("SELECT * FROM madlib_describe('m')")
    (worker,) = Processes(db).workers()
    assert not has_tensorflow(worker)


def test_a_connection_that_predicts_imports_nothing_heavy(server):
    predict(server.connect())
    db = server.connect()
    predict(db)
    db.run("DO LANGUAGE plpython3u $$import sys; plpy.warning(' '.join(sys.modules))$$")
    modules = set(db.notices.pop().split())
    assert "pgkeras.engine.site.shared" in modules
    assert not modules & {"pathlib", "subprocess", "tempfile", "hashlib", "random", "ctypes", "socket", "threading"}
    assert not modules & {"pgkeras.engine.site.lifecycle", "pgkeras.spec.network", "pgkeras.db.tables"}


def test_an_answer_that_was_sent_for_ahead_is_never_given_for_another_row_or_model(server):
    db = server.connect()
    expected = outputs(db)
    db.run("CREATE TABLE changing AS TABLE m")
    assert outputs(db, "changing") == expected
    db.run("UPDATE changing SET model_weights = set_byte(model_weights, length(model_weights) - 1, 65)")
    changed = outputs(db, "changing")
    assert changed == outputs(server.connect(), "changing") and changed[0] != expected[0]
    db.run("DROP TABLE changing")
    assert db.error("SELECT madlib_predict_raw('changing', p) FROM points p WHERE id = 19").sqlstate == "42P01"
    assert outputs(db) == expected


def test_a_model_that_another_role_loaded_stays_its_own(server):
    owner, stranger = server.connect(), server.connect()
    copy_model(owner, "secret")
    relabel(owner, "secret", "classified")
    assert predict(owner, "secret") == "classified"
    with ordinary_role(stranger) as role:
        stranger.run(f"GRANT SELECT ON m, points TO {role}")
        with acting_as(stranger, role):
            assert stranger.error(PREDICT.format("secret")).sqlstate == "42501"
            copy_model(stranger, "lookalike")  # The same fit_id, and other weights.
            stranger.run("UPDATE lookalike SET model_weights = decode(repeat('00', length(model_weights)), 'hex')")
            assert outputs(stranger, "lookalike") != outputs(owner, "m") == outputs(stranger, "m")


def test_a_shared_worker_is_not_held_up_by_half_a_request(server):
    db = server.connect()
    expected = outputs(db)
    (request,) = frame_pieces(PredictRow("guessed", "answers", b"{}").to_frame())
    owner = Path(f"/proc/{db.connection.info.backend_pid}").stat().st_uid
    answered = 0
    for worker in shared_workers(db):
        with socket.socket(socket.AF_UNIX) as client:
            user, name = os.geteuid(), listening_name(server, worker)
            os.seteuid(owner)
            try:
                client.connect(name)
            finally:
                os.seteuid(user)
            client.sendall(request[:10])
            assert outputs(db) == expected
            client.sendall(request[10:])
            assert read_frame(client.makefile("rb").read).header == to_header(Applied(found=False))
            answered += 1
    assert answered


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user of the system")
def test_a_shared_worker_answers_no_other_user(server):
    db = server.connect()
    predict(db)
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(PATIENCE)
        client.connect(listening_name(server, shared_workers(db)[0]))
        assert client.recv(1) == b""


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user of the system")
def test_no_row_goes_to_another_user_s_socket(server):
    server.configure(shared_workers=1, wait_seconds=7)  # Other settings, so another name.
    db = server.connect()
    before = set(shared_workers(db))
    predict(db)
    (worker,) = set(shared_workers(db)) - before
    name = listening_name(server, worker)
    os.kill(worker, signal.SIGKILL)
    wait_for_end([worker])
    os.unlink(name)  # Only root can do this.
    with socket.socket(socket.AF_UNIX) as impostor:
        impostor.bind(name)
        os.chmod(name, 0o777)
        impostor.listen()
        assert "another user" in db.error(PREDICT.format("m")).message_primary
        assert impostor.accept()[0].recv(1) == b""


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user of the system")
@pytest.mark.parametrize("shared", [0, 1])
def test_another_user_who_takes_every_name_first_blocks_nothing(db, server, shared):
    server.configure(shared_workers=shared, max_workers=1, wait_seconds=0)
    owner = server.temporary.stat().st_uid
    for directory in server.temporary.iterdir():  # As after a restart of the host.
        shutil.rmtree(directory)
    taken = [server.temporary / f"pgkeras-{owner}-{number}" for number in range(4)]
    taken[0].mkdir(0o700)
    taken[1].mkdir()
    taken[1].chmod(0o777)
    taken[2].symlink_to(server.data)
    os.mkfifo(taken[3])
    try:
        assert outputs(server.connect()) == outputs(db)
        (chosen,) = set(server.temporary.iterdir()) - set(taken)
        assert (chosen.stat().st_uid, chosen.stat().st_mode & 0o777) == (owner, 0o700)
        assert [each.is_socket() for each in chosen.iterdir()] == [True] * (
            1 if shared else 2
        )  # A slot has a fork server.
        assert not any(taken[1].iterdir())
    finally:
        for path in taken:
            path.rmdir() if path in taken[:2] else path.unlink()


def test_a_killed_shared_worker_is_replaced_unnoticed_even_by_a_postmaster_that_inherits_it(server):
    db = server.connect()
    expected = outputs(db)
    with running(db, "SELECT count(madlib_predict('m', p)) FROM points p, generate_series(1, 20)") as statement:
        killed = shared_workers(db)
        for worker in killed:
            os.kill(worker, signal.SIGKILL)
        assert statement.result(PATIENCE) is None
    assert outputs(db) == expected
    assert killed and not set(killed) & set(shared_workers(db))
    assert "terminating any other" not in server.log()


def test_a_shared_worker_outlives_its_first_connection_and_ends_when_idle(server):
    server.configure(shared_workers=1, idle_seconds=3)
    first, second = server.connect(), server.connect()
    before = set(shared_workers(first))
    expected = outputs(first)
    (worker,) = set(shared_workers(first)) - before
    first.close()
    assert outputs(second) == expected
    assert set(shared_workers(second)) - before == {worker}
    wait_for_end([worker])
    assert outputs(second) == expected


def test_a_shared_worker_that_cannot_start_says_why(server):
    server.configure(worker_python="/absent/python")
    assert "/absent/python" in server.connect().error(PREDICT.format("m")).message_detail


def test_an_idle_worker_gives_its_slot_to_a_connection_that_waits(db, server):
    server.configure(shared_workers=0, max_workers=1)
    first, second = server.connect(), server.connect()
    for connection, rival in (first, second), (second, first), (first, second):
        assert outputs(connection) == outputs(db)
        wait_until(lambda: not Processes(rival).workers())  # noqa: B023


def test_waiting_shows_and_can_be_cancelled_and_ends(server):
    server.configure(shared_workers=0, max_workers=1)
    holder, waiter = server.connect(), server.connect()
    holder.run(HOLD)
    shown = f"SELECT application_name FROM pg_stat_activity WHERE pid = {waiter.connection.info.backend_pid}"
    with running(waiter, PREDICT.format("m")) as statement:
        wait_until(lambda: holder.value(shown) == WAITING)
        waiter.connection.cancel()
        assert statement.result(PATIENCE).pgcode == "57014"
    assert holder.value(shown) == ""

    server.configure(shared_workers=0, max_workers=1, wait_seconds=1)
    assert waiter.error(PREDICT.format("m")).sqlstate == "53400"
    assert Processes(holder).workers()

    server.configure(shared_workers=0, max_workers=1)
    with running(waiter, PREDICT.format("m")) as statement:
        wait_until(lambda: holder.value(shown) == WAITING)
        holder.close()
        assert statement.result(PATIENCE) is None
    assert waiter.value("SHOW application_name") == ""


def wait_until_asleep(worker):
    def has_rested():
        before = cpu_seconds(worker)
        time.sleep(0.3)
        return status(worker)["State"].startswith("S") and cpu_seconds(worker) == before

    wait_until(has_rested)


@soak_only
def test_a_timeout_shorter_than_the_start_of_keras_does_not_undo_it(db, server):
    other = server.connect()
    predict(other)  # So that no try is spent on the backend's own imports.
    other.run("SET statement_timeout = '700ms'")
    assert other.error(PREDICT.format("heavy")).sqlstate == "57014"
    other.run("RESET statement_timeout")
    (worker,) = Processes(other).workers()
    other.run("SET statement_timeout = '700ms'")
    for _ in range(2):
        wait_until_asleep(worker)
        with running(other, PREDICT.format("heavy")) as statement:
            error = statement.result(PATIENCE)
    assert error is None
    other.run("RESET statement_timeout")
    assert outputs(other, "heavy") == outputs(db, "heavy")
    assert Processes(other).workers() == [worker]


@pytest.mark.parametrize("shared", [0, 1])
def test_forty_small_models_are_each_read_once(server, shared):
    server.configure(shared_workers=shared)
    db = server.connect()
    db.run("BEGIN")
    for number in range(40):
        copy_model(db, f"copy_{number}")
        relabel(db, f"copy_{number}", str(number))

    def scans_in_a_round():
        sql = "SELECT sum(seq_scan) FROM pg_stat_xact_user_tables WHERE relname LIKE 'copy%'"
        before = db.value(sql)
        assert [predict(db, f"copy_{number}") for number in range(40)] == [str(number) for number in range(40)]
        return db.value(sql) - before

    assert scans_in_a_round() > 80
    assert scans_in_a_round() == 40  # One look at each model's row.


def test_shared_workers_end_with_their_server(server):
    """The last, since it stops the server."""
    db = server.connect()
    predict(db)
    workers = shared_workers(db)
    server.stop()
    assert workers
    wait_for_end(workers)
