"""The backend's end of a socket to a worker: requests go out, and replies come back in the same order."""

from __future__ import annotations

import _socket as socket  # protocol.py explains why this is not the module socket.
import functools
import select
import time
from abc import ABC, abstractmethod
from collections import deque
from typing import Any

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Frame, frame_pieces, read_frame
from pgkeras.settings import SETTINGS_FILE, Settings
from pgkeras.spec.messages.request import Reply, Request
from pgkeras.waiting import stay_awake

_POLL_MILLISECONDS = 100


class Channel(ABC):
    def __init__(self, connection: socket.socket, settings: Settings) -> None:
        self._socket = connection
        self._settings = settings
        self._readable = self._poller(select.POLLIN)
        self._writable = self._poller(select.POLLOUT)
        self._unsent: deque[memoryview] = deque()
        self._unanswered = 0
        self._last_reply = time.monotonic()
        self._torn = False
        """This is true while a frame is in transit, and for good after `kill`.

        It outlives a cancel that interrupts a clean-up.
        """
        self.job: str | None = None
        """This is the job that holds the worker."""

    @property
    def busy(self) -> bool:
        """Return whether a request is still unanswered."""
        return self._torn or self._unanswered > 0

    def ask(self, session: Session, request: Request[Reply]) -> Reply:
        self.post(session, request)
        return request.read_reply(self.collect(session))

    def post(self, session: Session, request: Request[Any]) -> None:
        """Send a request without waiting for its reply, so that the worker and the backend work at once."""
        self._queue(request)
        try:
            self._flush(session)
        except BaseException:
            self.kill()
            raise

    def collect(self, session: Session, leave: int = 0) -> Frame:
        """Wait until at most `leave` requests are unanswered, and return the last reply."""
        frame = None
        while self._unanswered > leave:
            frame = self._next_reply(session)
            if "error" in frame.header:
                raise self._failure_in(frame)
        return frame or Frame({})

    def kill(self) -> None:
        """Give the worker up, since its state is in doubt."""
        self._torn = True
        self.job = None
        self._socket.close()

    @abstractmethod
    def _cause_of_death(self) -> PgKerasError:
        """Say why the worker has closed its socket."""

    def _failure_in(self, frame: Frame) -> PgKerasError:
        error = PgKerasError(*frame.header["error"])
        if self._unanswered or error.sqlstate == errors.OUT_OF_MEMORY:
            self.kill()
        return self._mentioning_cap(error)

    def _queue(self, request: Request[Any]) -> None:
        pieces = frame_pieces(request.to_frame())
        self._torn = True
        self._unanswered += 1
        self._unsent.extend(map(memoryview, pieces))
        self._torn = False

    def _flush(self, session: Session) -> None:
        """Send the queued bytes. If a cancel ends the wait for room in the socket, the next call goes on from there."""
        while self._unsent:
            self._torn = True
            try:
                self._unsent[0] = self._unsent[0][self._socket.send(self._unsent[0]) :]
            except BlockingIOError:
                pass
            except OSError:
                raise self._mentioning_cap(self._cause_of_death()) from None
            socket_is_full = bool(self._unsent[0])
            if not socket_is_full:
                self._unsent.popleft()
            self._torn = False
            if socket_is_full:
                self._wait(session, self._writable)

    def _next_reply(self, session: Session) -> Frame:
        self._torn = True
        try:
            frame = read_frame(functools.partial(self._receive, session))
        except BaseException:
            self.kill()
            raise
        self._unanswered -= 1
        self._torn = False
        self._last_reply = time.monotonic()
        return frame

    def _receive(self, session: Session, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            try:
                count = self._socket.recv_into(rest)
            except BlockingIOError:
                self._wait(session, self._readable)
                continue
            except OSError:
                count = 0
            if count == 0:
                raise self._mentioning_cap(self._cause_of_death())
            rest = rest[count:]
        return data

    def _wait(self, session: Session, poller: select.poll) -> None:
        if self.job is None and stay_awake(poller):
            return
        while not poller.poll(_POLL_MILLISECONDS):
            session.check_interrupts()

    def _poller(self, event: int) -> select.poll:
        poller = select.poll()
        poller.register(self._socket, event)
        return poller

    def _mentioning_cap(self, error: PgKerasError) -> PgKerasError:
        """Mention the memory cap in an error.

        Libraries fail under it in many ways that seldom speak of memory.
        """
        megabytes = self._settings.max_worker_megabytes
        if megabytes and error.sqlstate in (errors.WORKER_FAILED, errors.OUT_OF_MEMORY):
            cap = f'A worker may use {megabytes} MB ("max_worker_megabytes" in {SETTINGS_FILE}).'
            error.hint = f"{cap} {error.hint or ''}".rstrip()
        return error
