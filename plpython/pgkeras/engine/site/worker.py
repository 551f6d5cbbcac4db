"""A worker that is dedicated to this backend."""

from __future__ import annotations

import enum
import time
from typing import Any

from pgkeras.db.session import Session
from pgkeras.engine.site import slots
from pgkeras.engine.site.channel import Channel
from pgkeras.engine.site.process import Process
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Frame
from pgkeras.settings import Settings
from pgkeras.spec.messages.request import Reply, Request

_IDLE_MARGIN_SECONDS = 0.5
"""A worker this near to ending of idleness might end before a request reaches it."""


class Phase(enum.Enum):
    """A stage in a worker's life. lifecycle.py says how a worker passes from one to another."""

    IDLE = enum.auto()
    HELD = enum.auto()
    ENDED = enum.auto()


class Worker(Channel):
    def __init__(self, session: Session, settings: Settings, import_keras: bool) -> None:
        """Wait for a slot, and start a worker that is already claimed."""
        with slots.take(session, settings) as slot:
            self._process = Process(session, settings, slot, import_keras)
        super().__init__(self._process.socket, settings)
        self.forked_with_keras = import_keras
        self.new_for_job: str | None = None
        """This is the job that started this worker, for as long as nothing else can have fixed its runtime."""
        self.left_running = False
        """This says whether the worker's unanswered requests are those of `ask_patiently`."""
        self.models_sent: set[str] = set()

    @property
    def phase(self) -> Phase:
        """Return the worker's phase. A held worker whose process has died stays HELD, so that its job learns why."""
        if self._torn:
            return Phase.ENDED
        if self.job is not None:
            return Phase.HELD
        expired = time.monotonic() - self._last_reply > self._settings.idle_seconds - _IDLE_MARGIN_SECONDS
        return Phase.ENDED if expired or not self._process.running else Phase.IDLE

    @property
    def alive(self) -> bool:
        return self.phase is not Phase.ENDED and self._process.running

    def claim(self) -> bool:
        """Keep an idle worker from giving its slot to another backend, until `unclaim`.

        Return False if it is too late.
        """
        return self._process.lock() and self._process.running

    def unclaim(self) -> None:
        if not self._torn:
            self._process.unlock()

    def ask_patiently(self, session: Session, request: Request[Reply], *before: Request[Any]) -> Reply:
        """Send the requests `before`, then this one. A cancel leaves the worker to finish them by itself.

        So a statement_timeout that is shorter than the start of Keras does not undo that start, time after time.
        """
        self.left_running = True
        for each in (*before, request):
            self._queue(each)
        replies = self.finish_left_running(session)
        for frame in replies:
            if "error" in frame.header:
                raise self._failure_in(frame)
        return request.read_reply(replies[-1])

    def finish_left_running(self, session: Session) -> list[Frame]:
        self._flush(session)
        replies = []
        while self._unanswered:
            self._wait(session, self._readable)
            replies.append(self._next_reply(session))
        self.left_running = False
        return replies

    def catch_up(self, session: Session) -> None:
        """Take the replies that have arrived, and wait for none."""
        while self._unanswered and self.alive and self._readable.poll(0):
            self.collect(session, leave=self._unanswered - 1)

    def kill(self) -> None:
        self._torn = True
        self._process.kill()
        super().kill()

    def _cause_of_death(self) -> PgKerasError:
        return self._process.cause_of_death()
