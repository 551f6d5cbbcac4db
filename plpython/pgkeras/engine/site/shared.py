"""The workers that a server's backends share, for small predictions that need no Keras.

They take no slot, so predictions go on when fits hold them all.
"""

from __future__ import annotations

import _socket as socket  # protocol.py explains why this is not the module socket.
import os
from collections.abc import Callable
from typing import IO, Any, TypeVar

from pgkeras.cores import usable_cores
from pgkeras.db.session import Session
from pgkeras.engine.site import daemons
from pgkeras.engine.site.channel import Channel
from pgkeras.errors import PgKerasError
from pgkeras.settings import Settings, read_settings
from pgkeras.spec.messages.request import Reply, Request

Result = TypeVar("Result")

_MOST_BY_DEFAULT = 8
_TRIES = 3


class SharedWorker(Channel):
    """One connection to a shared worker. Killing it leaves the process to the other backends."""

    def __init__(self, connection: socket.socket, settings: Settings, stderr: IO[bytes] | None) -> None:
        super().__init__(connection, settings)
        self._stderr = stderr
        """Only the backend that started the worker has its standard error."""
        self.lost = False
        self._sent_ahead: Request[Any] | None = None

    @property
    def busy(self) -> bool:
        return super().busy and (self._torn or self._sent_ahead is None)

    def send_ahead(self, session: Session, request: Request[Any]) -> None:
        """Send a request that will probably be asked next, so that the worker starts on it. It must change nothing."""
        if not super().busy:
            self.post(session, request)
            self._sent_ahead = request

    def ask(self, session: Session, request: Request[Reply]) -> Reply:
        ahead, self._sent_ahead = self._sent_ahead, None
        if ahead == request:
            return request.read_reply(self.collect(session))
        if ahead is not None:  # The guess was wrong, so nobody may see its reply.
            self._next_reply(session)
        return super().ask(session, request)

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
    """Run `work`, again if the worker ends first. Return None if the administrator allows no shared worker."""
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


def send_ahead(session: Session, request: Request[Any]) -> None:
    if _current is not None:
        try:
            _current.send_ahead(session, request)
        except PgKerasError:  # A worker that has ended is replaced when the request is asked.
            if not _current.lost:
                raise


def _connect(session: Session) -> SharedWorker | None:
    settings = read_settings()
    count = settings.shared_workers
    if count is None:
        count = min(usable_cores(), _MOST_BY_DEFAULT)
    if not count or not settings.max_workers:
        return None
    stderr = None

    def start(listener: int) -> None:
        from pgkeras.engine.site import process  # This module's imports take a megabyte, which few backends need.

        nonlocal stderr
        stderr = process.new_stderr()
        process.start_daemon("shared", settings, listener, stderr)

    connection = daemons.connect(session, daemons.socket_name("shared", settings, os.getpid() % count), start)
    return SharedWorker(connection, settings, stderr)
