"""A worker's process: starting it, killing it, and telling why it died."""

from __future__ import annotations

import fcntl
import os
import select
import signal
import socket
import subprocess
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import IO

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.engine.site import daemons
from pgkeras.errors import PgKerasError
from pgkeras.protocol import FORK_MESSAGE
from pgkeras.settings import Settings

_SCRIPT = Path(__file__).parents[2] / "worker" / "__main__.py"
_LAST_WORDS_BYTES = 2000
_REMARK = "I0000 "
_EXIT_SECONDS = 5
_REAP_SECONDS = 0.1
_SIGNS_OF_NO_MEMORY = ("MemoryError", "bad_alloc", "allocate memory", "allocation", "ut of memory")
# A postmaster that is a container's process 1 inherits every orphan, and takes any status but 0 or 1 for a crash.
# If one may have adopted the subshell, that stays to wait for the command, and ends well however the command ends.
_ORPHAN_SCRIPT = """(
    unset PWD
    while read -r _ _ _ parent _ </proc/self/stat && [ "$parent" = $$ ]; do :; done
    { read -r name <"/proc/$parent/comm"; } 2>/dev/null
    case $name in "" | post*) "$@"; exit 0 ;; *) exec "$@" ;; esac
) &"""


class Process:
    """A dedicated worker. The fork server starts it, and kills it when this backend hangs up or ends."""

    def __init__(self, session: Session, settings: Settings, slot: socket.socket, import_keras: bool) -> None:
        """Ask for the process without waiting for it to be ready, since requests queue in its socket."""
        self._stderr = stderr = new_stderr()
        self._replies = b""
        """The fork server sends the worker's process id once it has forked, and its status once it has ended."""
        self.lock()
        name = daemons.socket_name("forks", settings, _placement())
        connection = daemons.connect(session, name, lambda listener: start_daemon("forks", settings, listener, stderr))
        self._fork_server = socket.socket(fileno=connection.detach())
        self.socket, their_socket = socket.socketpair()
        self.socket.setblocking(False)
        with their_socket, suppress(ConnectionError):  # If the fork server has died, the first request tells why.
            descriptors = [their_socket.fileno(), slot.fileno(), stderr.fileno()]
            socket.send_fds(self._fork_server, [FORK_MESSAGE.pack(os.getpid(), import_keras)], descriptors)

    @property
    def running(self) -> bool:
        return self.socket.fileno() >= 0 and not _has_hung_up(self.socket, seconds=0)

    def lock(self) -> bool:
        """Take the file lock that the worker also takes before it gives up its slot."""
        try:
            fcntl.lockf(self._stderr, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def unlock(self) -> None:
        fcntl.lockf(self._stderr, fcntl.LOCK_UN)

    def kill(self) -> None:
        """Kill a worker that has started directly, since the fork server may be busy importing Keras."""
        if self._stderr.closed:
            return
        if self.running and (started := self._read_replies()):
            with suppress(ProcessLookupError):
                os.kill(started[0][0], signal.SIGKILL)
            _has_hung_up(self.socket, _EXIT_SECONDS)
        # The fork server hangs up once the worker is gone, even one that it is only now forking.
        with suppress(OSError):
            self._fork_server.shutdown(socket.SHUT_WR)
            _has_hung_up(self._fork_server, _REAP_SECONDS)
        self._fork_server.close()
        self._stderr.close()

    def cause_of_death(self) -> PgKerasError:
        """Say how the process ended, once its socket has closed."""
        if self._stderr.closed:
            return PgKerasError(errors.WORKER_FAILED, "the pgkeras worker was stopped after an earlier error")
        _has_hung_up(self._fork_server, _EXIT_SECONDS)
        replies = self._read_replies()
        return death(replies[1][1] if len(replies) > 1 else None, self._stderr)

    def _read_replies(self) -> list[tuple[int, int]]:
        with suppress(BlockingIOError, ConnectionError):
            self._replies += self._fork_server.recv(2 * FORK_MESSAGE.size, socket.MSG_DONTWAIT)
        return list(FORK_MESSAGE.iter_unpack(self._replies))


def new_stderr() -> IO[bytes]:
    return tempfile.TemporaryFile()


def start_daemon(role: str, settings: Settings, listener: int, stderr: IO[bytes]) -> None:
    """Start a process that outlives this backend, but not its postmaster."""
    if not os.access(settings.worker_python, os.X_OK):
        raise _cannot_start(f"{settings.worker_python} is missing, or the server's user may not run it.")
    arguments = [role, os.getppid(), settings.idle_seconds, settings.max_worker_megabytes or 0, listener]
    command = [settings.worker_python, "-I", _SCRIPT, *arguments]
    try:
        subprocess.run(
            ["/bin/sh", "-c", _ORPHAN_SCRIPT, "pgkeras", *map(str, command)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            pass_fds=[listener],
            cwd="/",
            env={"LANG": "C.UTF-8", "PATH": os.defpath, **settings.worker_environment},
            start_new_session=True,  # The server signals its whole process group on any cancel.
            check=False,
        )
    except OSError as error:
        raise _cannot_start(f"{error.strerror}.") from error


def _cannot_start(detail: str) -> PgKerasError:
    hint = 'Run "pgkeras install" on that host, in a place that the server\'s user can read.'
    message = f"the pgkeras worker could not start on host {socket.gethostname()}"
    return PgKerasError(errors.WORKER_FAILED, message, detail, hint)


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


def _placement() -> int:
    """Describe this process's cgroup and cores.

    Workers inherit them, so backends that differ get separate fork servers.
    """
    cgroups = b""
    with suppress(OSError):
        cgroups = Path("/proc/self/cgroup").read_bytes()
    return zlib.crc32(cgroups + ascii(sorted(os.sched_getaffinity(0))).encode())


def _has_hung_up(connection: socket.socket, seconds: float) -> bool:
    poller = select.poll()
    poller.register(connection, select.POLLHUP)
    return bool(poller.poll(1000 * seconds))


def _last_words(stderr: IO[bytes]) -> str:
    """Return the last line that the process wrote, unless it is the remark that TensorFlow starts with."""
    size = stderr.seek(0, os.SEEK_END)
    stderr.seek(max(0, size - _LAST_WORDS_BYTES))
    line = stderr.read().decode("ascii", "ignore").strip().rpartition("\n")[2]
    return "" if line.startswith(_REMARK) else line
