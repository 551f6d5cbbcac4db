"""Nothing tries to reach a network. A server of this module's own runs in an empty network namespace, under strace."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.support import encoders, fits, madlib, small_model
from tests.support.command import CHECKOUT
from tests.support.soak import soak_only
from tests.support.throwaway import throwaway_server
from tests.support.watching import Processes, require_local, shared_workers, wait_for_end, wait_until

pytestmark = pytest.mark.postgres_only("starts a single PostgreSQL server of its own")
OPEN_A_SOCKET = "import socket; socket.socket(socket.AF_INET).close()"


class Trace:
    """What a program and all its descendants ask of the kernel: the programs that they run, and their sockets."""

    def __init__(self, file):
        self._file = file
        self._start = 0
        options = ["-D", "-f", "-qq", "--seccomp-bpf", "-s", "200", "-e", "trace=socket,execve", "-e", "signal=none"]
        self.command = ["/usr/bin/env", "unshare", "--net", "strace", *options, "-o", str(file)]

    def restart(self):
        self._start = len(self._file.read_text())

    def lines(self, containing):
        return [line for line in self._file.read_text()[self._start :].splitlines() if containing in line]


@pytest.fixture
def trace(tmp_path):
    trace = Trace(tmp_path / "trace")
    trial = subprocess.run([*trace.command, "true"], capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"needs strace, and the right to make a network namespace: {trial.stderr.strip()}")
    return trace


@contextmanager
def traced_connection(db, trace):
    require_local(db)
    with throwaway_server(under=trace.command) as server:
        other = server.connect()
        trace.restart()  # Before version 15, the postmaster opens a loopback socket for its statistics.
        yield other
        workers = Processes(other).workers()
        assert workers and trace.lines('"forks"')
        other.close()
        wait_for_end(workers)
        assert trace.lines("AF_INET") == []
        assert list(server.scratch.iterdir()) == []

        # The same trace does show a socket that a backend's child opens.
        opening = f"import subprocess; subprocess.run(['python3', '-c', {OPEN_A_SOCKET!r}], check=True)"
        server.connect().run(f"DO LANGUAGE plpython3u $${opening}$$")
        wait_until(lambda: trace.lines("socket(AF_INET"))


def test_encoding_training_predicting_and_exporting_open_no_internet_socket(db, trace):
    with traced_connection(db, trace) as other:
        encoders.load(other, "tiny")
        assert len(other.value("SELECT madlib_embed('tiny', 'my card is lost')")) == encoders.DIMENSIONS
        small_model.create_points(other)
        fits.fit(other, "points", "m", "side", epochs=1, shards=1, **fits.LINEAR)
        assert small_model.predict(other) in ("left", "right")
        assert shared_workers(other)
        other.run("SELECT madlib_import('copy', madlib_export('m'))")


@soak_only
def test_a_search_opens_no_internet_socket(db, trace):
    with traced_connection(db, trace) as other:
        madlib.create_spots(other)
        grid = "{'loss': ['categorical_crossentropy'], 'optimizer_params_list': [{'optimizer': ['Adam', 'SGD']}]}"
        arguments = "packed", "models", "archs", "mst", [1], grid, "{'batch_size': [45]}"
        madlib.call(other, "madlib_keras_automl", *arguments, "hyperopt", "num_configs=2, num_iterations=1")


def test_the_command_opens_no_internet_socket_to_load_a_folder(db, trace, tmp_path):
    if not db.connection.info.host.startswith("/"):
        pytest.skip("the server is reached over TCP")
    (tmp_path / "model").mkdir()
    command = "encoder", f"{db.schema}.tiny", encoders.folder(tmp_path / "model"), "-d", db.dsn
    report = "from huggingface_hub import constants; assert constants.HF_HUB_DISABLE_TELEMETRY"
    program = [sys.executable, "-c", f"from pgkeras.cli.main import main; main(); {report}", *command]
    output = subprocess.check_output([*trace.command, *program], env={"PYTHONPATH": CHECKOUT / "plpython"})
    assert json.loads(output)["dimensions"] == encoders.DIMENSIONS
    assert trace.lines("AF_UNIX") and trace.lines("AF_INET") == []
