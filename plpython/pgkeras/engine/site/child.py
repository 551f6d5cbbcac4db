"""A worker process, as its backend sees it."""

from __future__ import annotations

import os
import select
import signal
import socket
import subprocess
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Frame, Header, Payload, frame_pieces, read_frame
from pgkeras.settings import SETTINGS_FILE, read_settings
from pgkeras.waiting import stay_awake

_SCRIPT = Path(__file__).parents[2] / "worker" / "__main__.py"
_POLL_MILLISECONDS = 100
_IDLE_MARGIN_SECONDS = 0.5
_SIGNS_OF_NO_MEMORY = ("MemoryError", "bad_alloc", "allocate memory", "allocation", "ut of memory")


class Child:
    def __init__(self) -> None:
        settings = read_settings()
        self.job: str | None = None
        """The fit that holds this worker, which keeps it from ending when idle."""
        self.born_in_job: str | None = None
        self._idle_seconds = settings.idle_seconds
        self._max_megabytes = settings.max_worker_megabytes
        self._last_reply = time.monotonic()
        self._unanswered = 0
        self.mid_frame = False
        slot = _take_slot(settings.max_workers)
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
        arguments = [theirs.fileno(), os.getpid(), settings.idle_seconds, settings.max_worker_megabytes or 0]
        with slot, theirs:
            try:
                self._process = subprocess.Popen(
                    [settings.worker_python, "-I", str(_SCRIPT), *map(str, arguments)],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=self._stderr,
                    pass_fds=(theirs.fileno(), slot.fileno()),
                    cwd="/",
                    env={"LANG": "C.UTF-8", "PATH": os.defpath, **settings.worker_environment},
                    start_new_session=True,  # The server signals its whole process group on any cancel.
                )
            except OSError as error:
                raise PgKerasError(
                    errors.WORKER_FAILED,
                    f"the pgkeras worker could not start on host {socket.gethostname()}",
                    f"{settings.worker_python}: {error.strerror}.",
                    'Run "pgkeras install" on that host, in a place that the server\'s user can read.',
                ) from error

    @property
    def usable(self) -> bool:
        """False if it has ended, is about to end of idleness, or was interrupted in the middle of a frame."""
        idle = self.job is None and time.monotonic() - self._last_reply > self._idle_seconds - _IDLE_MARGIN_SECONDS
        return not (idle or self.mid_frame) and self._process.poll() is None

    @property
    def busy(self) -> bool:
        return self.mid_frame or self._unanswered > 0

    def ask(self, session: Session, header: Header, payload: Payload = b"") -> Frame:
        self.post(session, header, payload)
        return self.collect(session)

    def post(self, session: Session, header: Header, payload: Payload = b"") -> None:
        """Send a request without waiting for its reply, so that the worker and the backend work at once."""
        with self._talking():
            self._unanswered += 1
            for data in frame_pieces(Frame(header, payload)):
                self._send(session, memoryview(data))

    def collect(self, session: Session, leave: int = 0) -> Frame:
        """Wait until at most `leave` requests are unanswered, and return the last reply."""
        frame = Frame({})
        while self._unanswered > leave:
            with self._talking():
                frame = read_frame(lambda size: self._receive(session, size))
                self._unanswered -= 1
            self._last_reply = time.monotonic()
            if "error" in frame.header:
                error = PgKerasError(*frame.header["error"])
                if self._unanswered or error.sqlstate == errors.OUT_OF_MEMORY:
                    self.stop()
                raise self._mentioning_cap(error)
        return frame

    def catch_up(self, session: Session) -> None:
        """Take the replies that have arrived, and wait for none."""
        while self._unanswered and self.usable and self._poller(select.POLLIN).poll(0):
            self.collect(session, self._unanswered - 1)

    def stop(self) -> None:
        self.mid_frame, self.job = True, None
        self._process.kill()
        self._process.wait()
        self._socket.close()
        self._stderr.close()

    @contextmanager
    def _talking(self) -> Iterator[None]:
        # The flag outlives a cancel that also cuts the clean-up short, as Greenplum's can.
        self.mid_frame = True
        try:
            yield
        except BaseException:
            self.stop()
            raise
        self.mid_frame = False

    def _send(self, session: Session, data: memoryview) -> None:
        while data:
            try:
                data = data[self._socket.send(data) :]
            except BlockingIOError:
                self._wait(session, select.POLLOUT)
            except OSError:
                raise self._mentioning_cap(self._death()) from None

    def _receive(self, session: Session, size: int) -> bytearray:
        data = bytearray(size)
        rest = memoryview(data)
        while rest:
            try:
                count = self._socket.recv_into(rest)
            except BlockingIOError:
                self._wait(session, select.POLLIN)
                continue
            except OSError:
                count = 0
            if count == 0:
                raise self._mentioning_cap(self._death())
            rest = rest[count:]
        return data

    def _wait(self, session: Session, event: int) -> None:
        poller = self._poller(event)
        if self.job is None and stay_awake(poller):
            return
        while not poller.poll(_POLL_MILLISECONDS):
            session.check_interrupts()

    def _poller(self, event: int) -> select.poll:
        poller = select.poll()
        poller.register(self._socket, event)
        return poller

    def _mentioning_cap(self, error: PgKerasError) -> PgKerasError:
        """Under a cap on memory, libraries fail in many ways, few of which speak of memory."""
        if self._max_megabytes and error.sqlstate in (errors.WORKER_FAILED, errors.OUT_OF_MEMORY):
            cap = f'A worker may use {self._max_megabytes} MB ("max_worker_megabytes" in {SETTINGS_FILE}).'
            error.hint = f"{cap} {error.hint or ''}".rstrip()
        return error

    def _death(self) -> PgKerasError:
        if self._stderr.closed:
            return PgKerasError(errors.WORKER_FAILED, "the pgkeras worker was stopped after an earlier error")
        self._process.kill()  # No effect on the status of one that is already ending.
        status = self._process.wait()
        self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - 2000))
        last_words = self._stderr.read().decode("ascii", "ignore").strip().rpartition("\n")[2]
        worker = f"the pgkeras worker on host {socket.gethostname()}"
        if any(sign in last_words for sign in _SIGNS_OF_NO_MEMORY):
            return PgKerasError(errors.OUT_OF_MEMORY, f"{worker} ran out of memory", last_words)
        if status == -signal.SIGKILL:
            detail = "The system does that to a process when memory runs out."
            return PgKerasError(errors.WORKER_FAILED, f"{worker} was killed", detail, "Try a smaller batch or network.")
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return PgKerasError(errors.WORKER_FAILED, f"{worker} {how}", last_words or None, 'Run "pgkeras doctor".')


def _take_slot(limit: int) -> socket.socket:
    """One of the host's worker slots: a name in Linux's abstract namespace, freed however its holder ends.

    Servers that share an installation, as a host's Greenplum segments do, share its slots.
    """
    installation = zlib.crc32(bytes(SETTINGS_FILE))
    slot = socket.socket(socket.AF_UNIX)
    for number in range(limit):
        try:
            slot.bind(f"\0pgkeras-{os.getuid()}-{installation}-{number}")
        except OSError:
            continue
        return slot
    slot.close()
    raise PgKerasError(
        errors.TOO_MANY_WORKERS,
        f"host {socket.gethostname()} already runs its limit of {limit} pgkeras workers",
        hint=f'Try again later, or have the administrator raise "max_workers" in {SETTINGS_FILE}.',
    )


children: dict[int, Child] = {}
"""This process's workers, by lane. Lane 0 also serves predictions."""


def child(lane: int = 0) -> Child:
    """The lane's worker, started if need be. One that a fit holds is never swapped, so that the fit sees it die."""
    current = children.get(lane)
    if current is None or current.mid_frame or not (current.job or current.usable):
        retire(lane)
        current = children[lane] = Child()
    return current


def resting_child() -> Child:
    """Lane 0's worker, or a new one if a failed statement left that in the middle of something."""
    worker = child()
    if worker.busy and not worker.job:
        retire(0)
        return child()
    return worker


def retire(lane: int) -> None:
    if lane in children:
        children.pop(lane).stop()
