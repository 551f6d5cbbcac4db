"""The life of a shared worker: it answers a server's backends in turn, and never waits for any one of them."""

from __future__ import annotations

import io
import os
import resource
import select
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field

from pgkeras.protocol import frame_pieces, is_same_user, is_whole_frame, read_frame
from pgkeras.spec.messages import profiling, serving
from pgkeras.spec.messages.request import Router
from pgkeras.waiting import stay_awake
from pgkeras.worker import failures, runtime
from pgkeras.worker.handlers import on_profiling, on_serving
from pgkeras.worker.handlers.context import Context

ROUTER: Router[Context] = Router(
    "a shared worker",
    [
        serving.ShareModel.handled_by(on_serving.share_model),
        serving.PredictRow.handled_by(on_serving.predict_row),
        serving.PredictBuffer.handled_by(on_serving.predict_buffer),
        profiling.PredictNoise.handled_by(on_profiling.predict_noise),
    ],
)
_READ_BYTES = 64 * 1024
_LOOK_SECONDS = 0.5
_MAX_MEMORY_BYTES = 1536 * 1024**2
"""With this limit, a request that needs more fails alone.

Otherwise the kernel would end the process and all requests.
"""


@dataclass
class _Backend:
    """A connected backend. It has at most one request on its way, and reads the reply before it sends another."""

    connection: socket.socket
    received: bytearray = field(default_factory=bytearray)
    unsent: bytes = b""


class SharedLoop:
    def __init__(self, listener: socket.socket, postmaster: int, idle_seconds: float) -> None:
        self._listener = listener
        self._postmaster = postmaster
        self._idle_seconds = idle_seconds
        self._context = Context()
        self._backends: dict[int, _Backend] = {}
        self._events = select.epoll()
        self._events.register(listener, select.EPOLLIN)
        listener.setblocking(False)
        runtime.forbid_keras()
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY_BYTES,) * 2)

    def run(self) -> None:
        """Serve until the worker is idle or its server has stopped.

        A backend whose request it misses starts another.
        """
        last_event = time.monotonic()
        while True:
            events = stay_awake(self._events) or self._events.poll(_LOOK_SECONDS)
            for descriptor, _ in events:
                self._attend(descriptor)
            if events:
                last_event = time.monotonic()
            elif time.monotonic() - last_event > self._idle_seconds or not process_exists(self._postmaster):
                return

    def _attend(self, descriptor: int) -> None:
        backend = self._backends.get(descriptor)
        if backend is None:
            self._accept()
            return
        try:
            if backend.unsent:
                self._send(backend)
            else:
                self._receive(backend)
        except (EOFError, ConnectionError):
            self._events.unregister(descriptor)
            self._backends.pop(descriptor).connection.close()

    def _accept(self) -> None:
        connection, _ = self._listener.accept()
        if not is_same_user(connection):
            connection.close()
            return
        connection.setblocking(False)
        self._backends[connection.fileno()] = _Backend(connection)
        self._events.register(connection, select.EPOLLIN)

    def _receive(self, backend: _Backend) -> None:
        data = backend.connection.recv(_READ_BYTES)
        if not data:
            raise EOFError
        backend.received += data
        if is_whole_frame(backend.received):
            request = read_frame(io.BytesIO(backend.received).read)
            backend.received.clear()
            reply = b"".join(frame_pieces(failures.answer(ROUTER, self._context, request)))
            backend.unsent = _rest_after_sending(backend.connection, reply)
            if backend.unsent:
                self._events.modify(backend.connection, select.EPOLLOUT)

    def _send(self, backend: _Backend) -> None:
        backend.unsent = _rest_after_sending(backend.connection, backend.unsent)
        if not backend.unsent:
            self._events.modify(backend.connection, select.EPOLLIN)


def _rest_after_sending(connection: socket.socket, data: bytes) -> bytes:
    with suppress(BlockingIOError):
        return data[connection.send(data) :]
    return data


def process_exists(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError:
        return False
    return True
