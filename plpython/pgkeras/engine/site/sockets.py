"""The directory of the workers' named sockets. It belongs to the server's user, and no other user can enter it."""

from __future__ import annotations

import _socket as socket  # protocol.py explains why this is not the module socket.
import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress

from pgkeras.errors import PREREQUISITE_STATE, PgKerasError

_NOT_OUR_DIRECTORY = (errno.EACCES, errno.ELOOP, errno.ENOENT, errno.ENOTDIR)


class SocketDirectory:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def address(self, name: str) -> str:
        """Return a socket's path through the open directory, since an address has room for only 107 bytes."""
        return f"/proc/self/fd/{self._descriptor}/{name}"

    def bind_any(self, unbound: socket.socket, names: Iterable[str]) -> bool:
        """Give the socket the first of the names that no open socket has. Return False if all are in use."""
        import fcntl  # Importing this module late saves memory.

        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        try:
            in_use = self._remove_closed_sockets()
            free = next((name for name in names if name not in in_use), None)
            if free is not None:
                unbound.bind(self.address(free))
            return free is not None
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def _remove_closed_sockets(self) -> set[str]:
        """Remove the files that closed sockets have left, and return the names that remain."""
        names = set(os.listdir(self._descriptor))
        for name in list(names):
            # A datagram socket disturbs no listener, and is refused only by a socket that has closed.
            with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as probe:
                if probe.connect_ex(self.address(name)) == errno.ECONNREFUSED:
                    with suppress(FileNotFoundError):
                        os.unlink(name, dir_fd=self._descriptor)
                    names.remove(name)
        return names


@contextmanager
def socket_directory() -> Iterator[SocketDirectory]:
    """Return the directory, which all of this user's servers on the host share if they have one temporary directory."""
    parent = os.environ.get("TMPDIR") or "/tmp"
    try:
        descriptor = _open_private_directory(parent)
    except OSError as error:
        raise PgKerasError(
            PREREQUISITE_STATE,
            f"could not create a directory for the pgkeras workers' sockets on host {socket.gethostname()}",
            f"{error.filename or parent}: {error.strerror}.",
            "Start the server with TMPDIR set to a directory that its user can write to.",
        ) from error
    try:
        yield SocketDirectory(descriptor)
    finally:
        os.close(descriptor)


def _open_private_directory(parent: str) -> int:
    """Open a directory that this user owns.

    Anyone can take a name in /tmp first, so numbered names are tried in turn.
    """
    user, number = os.geteuid(), 0
    while True:
        path, is_new = f"{parent}/pgkeras-{user}-{number}", False
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
            is_new = True
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError as error:
            if is_new or error.errno not in _NOT_OUR_DIRECTORY:
                raise
        else:
            status = os.fstat(descriptor)
            if status.st_uid == user and not status.st_mode & 0o077:
                return descriptor
            os.close(descriptor)
            if is_new:
                raise OSError(errno.EPERM, "Its file system does not keep a directory private", path)
        number += 1
