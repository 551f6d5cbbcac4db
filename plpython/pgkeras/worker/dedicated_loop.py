"""The life of a dedicated worker: it answers requests until it has been idle too long, or its slot is wanted."""

from __future__ import annotations

import fcntl
import functools
import select
import socket
import struct
import sys
import time
from contextlib import suppress

from pgkeras.protocol import frame_pieces, read_frame
from pgkeras.waiting import stay_awake
from pgkeras.worker import failures, runtime, service
from pgkeras.worker.handlers.context import Context

_GRACE_SECONDS = 0.5
"""For this long after a request the worker keeps its slot, since the next row of the same query may be coming."""
_GPU_IDLE_SECONDS = 5
"""On Greenplum, the end of a job does not reach every process that scored, and only ending frees a GPU."""
_LEAST_PATIENCE_SECONDS = 60


class DedicatedLoop:
    def __init__(self, connection: socket.socket, slot: socket.socket, idle_seconds: float) -> None:
        self._connection = connection
        self._slot = slot
        self._idle_seconds = idle_seconds
        self._context = Context()
        self._requests = _poller(connection)
        self._requests_or_rivals = _poller(connection, slot)
        connection.setblocking(True)
        slot.setblocking(False)
        self._limit_waits()

    def run(self) -> None:
        with suppress(EOFError, ConnectionError, BlockingIOError):  # The backend has gone, or has lost interest.
            while self._request_comes():
                self._answer()

    def _answer(self) -> None:
        was_held = self._context.held
        request = read_frame(functools.partial(_read_exactly, self._connection))
        reply = failures.answer(service.ROUTER, self._context, request)
        if self._context.held != was_held:
            self._limit_waits()
        for piece in frame_pieces(reply):
            self._connection.sendall(piece)

    def _request_comes(self) -> bool:
        if self._context.held:
            return bool(self._requests.poll())
        if stay_awake(self._requests) or self._requests.poll(1000 * _GRACE_SECONDS):
            return True
        if runtime.has_gpu() and not self._requests.poll(1000 * _GPU_IDLE_SECONDS) and self._gives_way():
            return False
        deadline = time.monotonic() + self._idle_seconds - _GRACE_SECONDS
        self._forget_rivals()
        while self._requests_or_rivals.poll(max(0, 1000 * (deadline - time.monotonic()))):
            if self._requests.poll(0):
                return True
            self._forget_rivals()
            if self._gives_way():
                break
        return False

    def _forget_rivals(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self._slot.recv(1)

    def _gives_way(self) -> bool:
        """Return whether the worker gives up its slot.

        The backend holds the lock from checking the worker until it has sent.
        """
        if self._context.current_pass is not None:
            return False
        try:
            fcntl.lockf(sys.stderr, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            return False
        if self._requests.poll(0):
            fcntl.lockf(sys.stderr, fcntl.LOCK_UN)
            return False
        # The socket closes before the lock is freed, so that the backend finds either a closed socket or a held lock.
        self._connection.close()
        self._slot.close()
        return True

    def _limit_waits(self) -> None:
        """Put a time limit on the socket.

        A cancelled prediction can leave half a frame that its backend never completes.
        """
        seconds = 0 if self._context.held else round(max(self._idle_seconds, _LEAST_PATIENCE_SECONDS))
        for option in socket.SO_RCVTIMEO, socket.SO_SNDTIMEO:
            self._connection.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", seconds, 0))


def _poller(*sockets: socket.socket) -> select.poll:
    poller = select.poll()
    for each in sockets:
        poller.register(each, select.POLLIN)
    return poller


def _read_exactly(connection: socket.socket, size: int) -> bytes:
    data = connection.recv(size, socket.MSG_WAITALL)
    while len(data) < size:  # A signal can end even a MSG_WAITALL read early.
        more = connection.recv(size - len(data), socket.MSG_WAITALL)
        if not more:
            raise EOFError
        data += more
    return data
