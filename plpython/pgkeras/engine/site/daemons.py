"""The processes that serve all of a server's backends: the shared workers and the fork server.

Each listens on a named socket (sockets.py). The first backend to find a name free binds it and starts the process,
while the others' connections queue.
"""

from __future__ import annotations

import _socket as socket  # protocol.py explains why this is not the module socket.
import os
import time
import zlib
from collections.abc import Callable
from contextlib import closing

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.engine.site.sockets import SocketDirectory, socket_directory
from pgkeras.errors import PgKerasError
from pgkeras.protocol import is_same_user
from pgkeras.settings import PACKAGE, Settings

_BACKLOG = 4096
_PAUSE_SECONDS = 0.01
_CONNECT_SECONDS = 60


def socket_name(role: str, settings: Settings, number: int) -> str:
    """Return the socket's name.

    Another server, other settings or a new installation change it, and get new processes.
    """
    package = os.stat(PACKAGE)
    identity = (settings, package.st_ino, package.st_mtime_ns, os.stat("/proc/self/ns/pid").st_ino)
    return f"{role}-{os.getppid()}-{zlib.crc32(ascii(identity).encode())}-{number}"


def connect(session: Session, name: str, start: Callable[[int], None]) -> socket.socket:
    """Connect to the process with this name. If there is none, `start` gets the descriptor that it must listen on."""
    deadline = time.monotonic() + _CONNECT_SECONDS
    with socket_directory() as directory:
        while (connection := _try_to_connect(directory, name, start)) is None:
            if time.monotonic() > deadline:
                raise _name_taken(name, "a process that takes no connections")
            time.sleep(_PAUSE_SECONDS)
            session.check_interrupts()
    if not is_same_user(connection):
        connection.close()
        raise _name_taken(name, "another user's process")
    return connection


def _try_to_connect(directory: SocketDirectory, name: str, start: Callable[[int], None]) -> socket.socket | None:
    """Connect, or return None if another backend is just starting the process or if its queue is full."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    if connection.connect_ex(directory.address(name)) == 0:
        return connection
    with closing(socket.socket(socket.AF_UNIX)) as listener:
        if directory.bind_any(listener, [name]):
            listener.listen(_BACKLOG)
            if connection.connect_ex(directory.address(name)) == 0:
                start(listener.fileno())
                return connection
    connection.close()
    return None


def _name_taken(name: str, holder: str) -> PgKerasError:
    message = f"{holder} on host {socket.gethostname()} has the name of a shared pgkeras worker"
    return PgKerasError(errors.WORKER_FAILED, message, f'The socket is "{name}".', "End that process.")
