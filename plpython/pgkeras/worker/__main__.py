"""The entry point of a shared worker, and of the fork server that dedicated workers come from.

Its arguments are: shared|forks POSTMASTER_PID IDLE_SECONDS MAX_MEGABYTES LISTENER_FD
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

_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15
_WORKER_OOM_SCORE, _FORK_SERVER_OOM_SCORE = 1000, 900
"""When memory runs out, a worker should die before the fork server, and both before a backend restarts the server."""
_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "KERAS_HOME": os.devnull,  # This keeps Keras from reading or writing a keras.json.
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "TF_ENABLE_ONEDNN_OPTS": "1",  # oneDNN is off by default on many CPUs on which it still speeds convolutions up.
    "TF_ONEDNN_USE_SYSTEM_ALLOCATOR": "1",  # oneDNN's allocator would keep every freed copy of a large weight.
    "OPENBLAS_NUM_THREADS": "1",
}


def main(role: str, postmaster: int, idle_seconds: float, max_megabytes: int, listener: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if max_megabytes:
        resource.setrlimit(resource.RLIMIT_DATA, (max_megabytes * 1024**2,) * 2)
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    sys.path.insert(0, str(Path(__file__).parents[2]))
    _serve(role, postmaster, idle_seconds, socket.socket(fileno=listener))
    os._exit(0)  # TensorFlow's own exit takes a second, and there is nothing to save.


def _serve(role: str, postmaster: int, idle_seconds: float, listener: socket.socket) -> None:
    """Serve in this role. The imports are here because they must follow the changes to the environment and the path."""
    import numpy as np

    from pgkeras import telemetry

    telemetry.turn_off()
    socket.has_ipv6 = False  # Keras imports urllib3, which would open an internet socket to see whether IPv6 works.
    np.seterr(all="ignore")  # Results are checked for NaN where it matters.
    if role == "shared":
        from pgkeras.worker.shared_loop import SharedLoop

        _set_oom_score(_WORKER_OOM_SCORE)
        SharedLoop(listener, postmaster, idle_seconds).run()
        return

    from pgkeras.worker.dedicated_loop import DedicatedLoop
    from pgkeras.worker.fork_server import ForkServer

    _set_oom_score(_FORK_SERVER_OOM_SCORE)
    fork_server = os.getpid()
    if forked := ForkServer(listener, postmaster, idle_seconds).run():
        _end_with(fork_server)
        _set_oom_score(_WORKER_OOM_SCORE)
        ctypes.CDLL(None).prctl(_PR_SET_NAME, b"pgkeras %d" % forked.backend)  # ps and top then show whose it is.
        DedicatedLoop(forked.connection, forked.slot, idle_seconds).run()


def _end_with(parent: int) -> None:
    libc = ctypes.CDLL(None)
    # A postmaster that is a container's process 1 inherits this one, and takes any status but 0 or 1 for a crash.
    # As a handler, _exit gets the signal's number, which is 1, and does not wait for Python.
    libc.signal(signal.SIGHUP, libc._exit)
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGHUP)
    if os.getppid() != parent:
        os._exit(0)


def _set_oom_score(score: int) -> None:
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(str(score))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]), int(sys.argv[5]))
