"""The worker's entry point. It answers requests until it is idle.

Its arguments are: own BACKEND_PID IDLE_SECONDS MAX_MEGABYTES SOCKET_FD SLOT_FD
               or: shared POSTMASTER_PID IDLE_SECONDS MAX_MEGABYTES LISTENER_FD
"""

from __future__ import annotations

import ctypes
import os
import resource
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


def main(role: str, owner: int, idle_seconds: float, max_megabytes: int, descriptors: list[int]) -> None:
    if role == "own":
        _end_with(owner)
    _confine(max_megabytes)
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    sys.path.insert(0, str(Path(__file__).parents[2]))
    _serve(role, owner, idle_seconds, [socket.socket(fileno=each) for each in descriptors])
    os._exit(0)  # TensorFlow's own exit takes a second, and there is nothing to save.


def _serve(role: str, owner: int, idle_seconds: float, sockets: list[socket.socket]) -> None:
    """The imports are here because they must follow the changes to the environment and the path."""
    import numpy as np

    from pgkeras import telemetry

    telemetry.turn_off()
    socket.has_ipv6 = False  # Keras imports urllib3, which would open an internet socket to see whether IPv6 works.
    np.seterr(all="ignore")  # Results are checked for NaN where it matters.
    if role == "own":
        from pgkeras.worker.own_loop import OwnLoop

        OwnLoop(sockets[0], sockets[1], idle_seconds).run()
    else:
        from pgkeras.worker.shared_loop import SharedLoop

        SharedLoop(sockets[0], owner, idle_seconds).run()


def _end_with(backend: int) -> None:
    libc = ctypes.CDLL(None)
    # A postmaster that is a container's process 1 inherits this one, and takes any status but 0 or 1 for a crash.
    # As a handler, _exit gets the signal's number, which is 1, and does not wait for Python.
    libc.signal(signal.SIGHUP, libc._exit)
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGHUP)
    if os.getppid() != backend:
        os._exit(0)


def _confine(max_megabytes: int) -> None:
    """Die before any backend when memory runs out: a backend's death would restart the server."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if max_megabytes:
        resource.setrlimit(resource.RLIMIT_DATA, (max_megabytes * 1024**2,) * 2)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]), [*map(int, sys.argv[5:])])
