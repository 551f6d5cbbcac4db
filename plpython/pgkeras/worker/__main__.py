"""The worker's entry point: SOCKET_FD BACKEND_PID IDLE_SECONDS MAX_MEGABYTES. It answers requests until it is idle."""

from __future__ import annotations

import ctypes
import functools
import os
import resource
import select
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "KERAS_HOME": os.devnull,  # Neither read nor write a keras.json.
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_ENABLE_ONEDNN_OPTS": "1",  # Off by default on many CPUs, where it still speeds convolutions up.
    "TF_ONEDNN_USE_SYSTEM_ALLOCATOR": "1",  # Its own would keep every freed copy of a large weight.
    "OPENBLAS_NUM_THREADS": "1",
}


def main(descriptor: int, backend: int, idle_seconds: float, max_megabytes: int) -> None:
    _confine(backend, max_megabytes)
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    sys.path.insert(0, str(Path(__file__).parents[2]))
    _serve(socket.socket(fileno=descriptor), idle_seconds)
    os._exit(0)  # TensorFlow's own exit takes a second, and there is nothing to save.


def _serve(connection: socket.socket, idle_seconds: float) -> None:
    """The imports are here because they must follow the changes to the environment and the path."""
    import numpy as np

    from pgkeras.protocol import frame_pieces, read_frame
    from pgkeras.waiting import stay_awake
    from pgkeras.worker import service
    from pgkeras.worker.handlers.context import Context

    np.seterr(all="ignore")  # Results are checked for NaN where it matters.
    connection.setblocking(True)
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    context = Context()

    def request_comes() -> bool:
        if context.held:
            return bool(poller.poll())
        return stay_awake(poller) or bool(poller.poll(1000 * idle_seconds))

    while request_comes():
        request = read_frame(functools.partial(_read_exactly, connection))
        for piece in frame_pieces(service.answer(context, request)):
            connection.sendall(piece)
        # Either may be 64 MB, which would otherwise be kept until the next request.
        del request, piece


def _read_exactly(connection: socket.socket, size: int) -> bytes:
    data = connection.recv(size, socket.MSG_WAITALL)
    while len(data) < size:  # A signal cuts even that wait short.
        more = connection.recv(size - len(data), socket.MSG_WAITALL)
        if not more:  # The backend has gone.
            os._exit(0)
        data += more
    return data


def _confine(backend: int, max_megabytes: int) -> None:
    """Die with the backend, and before it when memory runs out: a backend's death would restart the server."""
    libc = ctypes.CDLL(None)
    # A postmaster that is a container's process 1 inherits this one, and takes any status but 0 or 1 for a crash.
    # As a handler, _exit gets the signal's number, which is 1, and does not wait for Python.
    libc.signal(signal.SIGHUP, libc._exit)
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGHUP)
    if os.getppid() != backend:
        os._exit(0)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if max_megabytes:
        resource.setrlimit(resource.RLIMIT_DATA, (max_megabytes * 1024**2,) * 2)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
