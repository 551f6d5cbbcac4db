"""A worker as its backend sees it: requests go out, and replies come back in the same order."""

from __future__ import annotations

import enum
import functools
import select
import time
from typing import Any

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.engine.site.process import Process
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Frame, frame_pieces, read_frame
from pgkeras.settings import SETTINGS_FILE, read_settings
from pgkeras.spec.messages.request import Reply, Request
from pgkeras.waiting import stay_awake

_POLL_MILLISECONDS = 100
_IDLE_MARGIN_SECONDS = 0.5
"""A worker this near to ending of idleness might end before a request reaches it."""


class Phase(enum.Enum):
    """lifecycle.py says how a worker passes from one to another."""

    IDLE = enum.auto()
    HELD = enum.auto()
    ENDED = enum.auto()


class Worker:
    def __init__(self) -> None:
        self._settings = read_settings()
        self._process = Process(self._settings)
        self._readable = self._poller(select.POLLIN)
        self._writable = self._poller(select.POLLOUT)
        self._last_reply = time.monotonic()
        self._unanswered = 0
        self._torn = False
        """Set while a frame is in transit, and for good by `kill`. It outlives a cancel that cuts a clean-up short."""
        self.job: str | None = None
        """The job that holds this worker."""
        self.new_for_job: str | None = None
        """The job that started this worker, for as long as nothing else can have fixed its runtime."""

    @property
    def phase(self) -> Phase:
        """A held worker whose process has died stays HELD, so that its job hears why."""
        if self._torn:
            return Phase.ENDED
        if self.job is not None:
            return Phase.HELD
        expired = time.monotonic() - self._last_reply > self._settings.idle_seconds - _IDLE_MARGIN_SECONDS
        return Phase.ENDED if expired or not self._process.running else Phase.IDLE

    @property
    def alive(self) -> bool:
        return self.phase is not Phase.ENDED and self._process.running

    @property
    def busy(self) -> bool:
        """Whether a request is still unanswered."""
        return self._torn or self._unanswered > 0

    def ask(self, session: Session, request: Request[Reply]) -> Reply:
        self.post(session, request)
        return request.read_reply(self.collect(session))

    def post(self, session: Session, request: Request[Any]) -> None:
        """Send a request without waiting for its reply, so that the worker and the backend work at once."""
        pieces = frame_pieces(request.to_frame())
        self._torn = True
        self._unanswered += 1
        try:
            for piece in pieces:
                self._send(session, memoryview(piece))
        except BaseException:
            self.kill()
            raise
        self._torn = False

    def collect(self, session: Session, leave: int = 0) -> Frame:
        """Wait until at most `leave` requests are unanswered, and return the last reply."""
        frame = None
        while self._unanswered > leave:
            frame = self._next_reply(session)
            if "error" in frame.header:
                error = PgKerasError(*frame.header["error"])
                if self._unanswered or error.sqlstate == errors.OUT_OF_MEMORY:
                    self.kill()
                raise self._mentioning_cap(error)
        return frame or Frame({})

    def catch_up(self, session: Session) -> None:
        """Take the replies that have arrived, and wait for none."""
        while self._unanswered and self.alive and self._readable.poll(0):
            self.collect(session, leave=self._unanswered - 1)

    def kill(self) -> None:
        self._torn = True
        self.job = None
        self._process.kill()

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

    def _send(self, session: Session, data: memoryview) -> None:
        while data:
            try:
                data = data[self._process.socket.send(data) :]
            except BlockingIOError:
                self._wait(session, self._writable)
            except OSError:
                raise self._mentioning_cap(self._process.cause_of_death()) from None

    def _receive(self, session: Session, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            try:
                count = self._process.socket.recv_into(rest)
            except BlockingIOError:
                self._wait(session, self._readable)
                continue
            except OSError:
                count = 0
            if count == 0:
                raise self._mentioning_cap(self._process.cause_of_death())
            rest = rest[count:]
        return data

    def _wait(self, session: Session, poller: select.poll) -> None:
        if self.job is None and stay_awake(poller):
            return
        while not poller.poll(_POLL_MILLISECONDS):
            session.check_interrupts()

    def _poller(self, event: int) -> select.poll:
        poller = select.poll()
        poller.register(self._process.socket, event)
        return poller

    def _mentioning_cap(self, error: PgKerasError) -> PgKerasError:
        """Under a cap on memory, libraries fail in many ways, few of which speak of memory."""
        megabytes = self._settings.max_worker_megabytes
        if megabytes and error.sqlstate in (errors.WORKER_FAILED, errors.OUT_OF_MEMORY):
            cap = f'A worker may use {megabytes} MB ("max_worker_megabytes" in {SETTINGS_FILE}).'
            error.hint = f"{cap} {error.hint or ''}".rstrip()
        return error
