"""A worker's process: starting it, killing it, and telling why it died."""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from pgkeras import errors
from pgkeras.errors import PgKerasError
from pgkeras.settings import Settings

_SCRIPT = Path(__file__).parents[2] / "worker" / "__main__.py"
_LAST_WORDS_BYTES = 2000
_SIGNS_OF_NO_MEMORY = ("MemoryError", "bad_alloc", "allocate memory", "allocation", "ut of memory")
# A postmaster that is a container's process 1 inherits every orphan, and takes any status but 0 or 1 for a crash.
# So the orphan is a shell, which waits for the worker and ends well however that ends.
_AS_ORPHAN = ["/bin/sh", "-c", '("$@"; exit 0) &', "pgkeras"]


class Process:
    """A child of this backend, which ends with it."""

    def __init__(self, settings: Settings, slot: socket.socket) -> None:
        """Does not wait for the process to be ready: requests queue in the socket."""
        self.socket, their_socket = socket.socketpair()
        self.socket.setblocking(False)
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        self.lock()
        with their_socket:
            self._child = _start([], settings, "own", os.getpid(), [their_socket.fileno(), slot.fileno()], self._stderr)

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def lock(self) -> bool:
        """The worker takes the same lock, on the one file that both have open, before it gives way."""
        try:
            fcntl.lockf(self._stderr, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def unlock(self) -> None:
        fcntl.lockf(self._stderr, fcntl.LOCK_UN)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()
        self._stderr.close()

    def cause_of_death(self) -> PgKerasError:
        """Say how the process ended, once its socket has closed."""
        if self._stderr.closed:
            return PgKerasError(errors.WORKER_FAILED, "the pgkeras worker was stopped after an earlier error")
        self._child.kill()  # No effect on the status of one that is already ending.
        return death(self._child.wait(), self._stderr)


def start_shared(settings: Settings, listener: int) -> IO[bytes]:
    """Start a worker that outlives this backend, but not its postmaster. Returns its stderr."""
    stderr = tempfile.TemporaryFile()  # noqa: SIM115 - the caller's to close
    _start(_AS_ORPHAN, settings, "shared", os.getppid(), [listener], stderr).wait()
    return stderr


def death(status: int | None, stderr: IO[bytes] | None) -> PgKerasError:
    last_words = _last_words(stderr) if stderr else ""
    worker = f"the pgkeras worker on host {socket.gethostname()}"
    if any(sign in last_words for sign in _SIGNS_OF_NO_MEMORY):
        return PgKerasError(errors.OUT_OF_MEMORY, f"{worker} ran out of memory", last_words)
    if status == -signal.SIGKILL:
        detail = "The system does that to a process when memory runs out."
        return PgKerasError(errors.WORKER_FAILED, f"{worker} was killed", detail, "Try a smaller batch or network.")
    if status is None:
        how = "was killed, or could not start"
    else:
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    return PgKerasError(errors.WORKER_FAILED, f"{worker} {how}", last_words or None, 'Run "pgkeras doctor".')


def _start(
    launcher: Sequence[str], settings: Settings, role: str, owner: int, descriptors: list[int], stderr: IO[bytes]
) -> subprocess.Popen[bytes]:
    arguments = [role, owner, settings.idle_seconds, settings.max_worker_megabytes or 0, *descriptors]
    try:
        return subprocess.Popen(
            [*launcher, settings.worker_python, "-I", str(_SCRIPT), *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            pass_fds=descriptors,
            cwd="/",
            env={"LANG": "C.UTF-8", "PATH": os.defpath, **settings.worker_environment},
            start_new_session=True,  # The server signals its whole process group on any cancel.
        )
    except OSError as error:
        raise PgKerasError(
            errors.WORKER_FAILED,
            f"the pgkeras worker could not start on host {socket.gethostname()}",
            f"{error.filename or settings.worker_python}: {error.strerror}.",
            'Run "pgkeras install" on that host, in a place that the server\'s user can read.',
        ) from error


def _last_words(stderr: IO[bytes]) -> str:
    """The last line that the process wrote."""
    size = stderr.seek(0, os.SEEK_END)
    stderr.seek(max(0, size - _LAST_WORDS_BYTES))
    return stderr.read().decode("ascii", "ignore").strip().rpartition("\n")[2]
