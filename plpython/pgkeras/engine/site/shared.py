"""The workers that a server's backends share, for small predictions that need no Keras.

Each listens on a named socket (sockets.py). The first backend to find a name free binds it and starts the
worker, while the others' connections queue. They take no slot, so predictions go on when fits hold them all.
"""

from __future__ import annotations

import _socket as socket  # protocol.py says why.
import os
import time
import zlib
from collections.abc import Callable
from contextlib import closing
from typing import IO, TypeVar

from pgkeras import errors
from pgkeras.cores import usable_cores
from pgkeras.db.session import Session
from pgkeras.engine.site.channel import Channel
from pgkeras.engine.site.sockets import SocketDirectory, socket_directory
from pgkeras.errors import PgKerasError
from pgkeras.protocol import is_own_user
from pgkeras.settings import PACKAGE, Settings, read_settings

Result = TypeVar("Result")

_MOST_BY_DEFAULT = 8
_TRIES = 3
_BACKLOG = 4096
_PAUSE_SECONDS = 0.01
_CONNECT_SECONDS = 60


class SharedWorker(Channel):
    """One connection. Killing it leaves the process to the others."""

    def __init__(self, connection: socket.socket, settings: Settings, stderr: IO[bytes] | None) -> None:
        super().__init__(connection, settings)
        self._stderr = stderr
        """Only the backend that started the worker has its standard error."""
        self.lost = False

    def kill(self) -> None:
        super().kill()
        if self._stderr:
            self._stderr.close()

    def _cause_of_death(self) -> PgKerasError:
        from pgkeras.engine.site import process

        self.lost = True
        return process.death(None, self._stderr)


_current: SharedWorker | None = None


def using(session: Session, work: Callable[[SharedWorker], Result]) -> Result | None:
    """Run `work`, again if the worker ends first. Returns None if the administrator allows no shared worker."""
    global _current
    tries = 0
    while True:
        if _current is None or _current.busy:
            _current = _connect(session)
        if _current is None:
            return None
        try:
            return work(_current)
        except PgKerasError:
            tries += 1
            if not _current.lost or tries == _TRIES:
                raise


def _connect(session: Session) -> SharedWorker | None:
    settings = read_settings()
    count = settings.shared_workers
    if count is None:
        count = min(usable_cores(), _MOST_BY_DEFAULT)
    if not count or not settings.max_workers:
        return None
    with socket_directory() as directory:
        return _connect_or_start(session, settings, directory, _name(settings, os.getpid() % count))


def _connect_or_start(session: Session, settings: Settings, directory: SocketDirectory, name: str) -> SharedWorker:
    address, stderr = directory.address(name), None
    deadline = time.monotonic() + _CONNECT_SECONDS
    while True:
        connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        if connection.connect_ex(address) == 0:
            break
        with closing(socket.socket(socket.AF_UNIX)) as listener:
            if _listen(listener, directory, name) and connection.connect_ex(address) == 0:
                from pgkeras.engine.site import process  # Its imports take a megabyte, which few backends need.

                stderr = process.start_shared(settings, listener.fileno())
                break
        connection.close()  # Another backend is just starting the worker, or its queue is full.
        if time.monotonic() > deadline:
            raise _name_taken(name, "a process that takes no connections")
        time.sleep(_PAUSE_SECONDS)
        session.check_interrupts()
    if not is_own_user(connection):
        connection.close()
        raise _name_taken(name, "another user's process")
    return SharedWorker(connection, settings, stderr)


def _name_taken(name: str, holder: str) -> PgKerasError:
    message = f"{holder} on host {socket.gethostname()} has the name of a shared pgkeras worker"
    return PgKerasError(errors.WORKER_FAILED, message, f'The socket is "{name}".', "End that process.")


def _name(settings: Settings, number: int) -> str:
    """Another server, other settings or a new installation make another name, and so get new workers."""
    package = os.stat(PACKAGE)
    identity = (settings, package.st_ino, package.st_mtime_ns, os.stat("/proc/self/ns/pid").st_ino)
    return f"shared-{os.getppid()}-{zlib.crc32(ascii(identity).encode())}-{number}"


def _listen(listener: socket.socket, directory: SocketDirectory, name: str) -> bool:
    if not directory.bind_any(listener, [name]):
        return False
    listener.listen(_BACKLOG)
    return True
