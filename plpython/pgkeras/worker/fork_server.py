"""The process that a server's dedicated workers are forked from, so that only it pays for importing Keras.

It never reads a request and never starts TensorFlow's threads, so each worker begins with no one's data. A backend
keeps one connection to it for each worker. The worker is killed when that connection closes.
"""

from __future__ import annotations

import importlib
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from pgkeras.columns.registry import FEATURE_KINDS, TARGET_KINDS, kind_module
from pgkeras.protocol import FORK_MESSAGE, is_same_user
from pgkeras.tasks.registry import task_module, task_specs
from pgkeras.worker import runtime
from pgkeras.worker.shared_loop import process_exists

_LOOK_SECONDS = 0.5
_USED_BY_FITS = ("numpy.ma", "numpy.random", "pgkeras.worker.train.job", "pgkeras.worker.profile.profiling")


def _import_for_fits() -> None:
    runtime.import_keras()
    for module in _USED_BY_FITS:
        importlib.import_module(module)
    for kind in (*FEATURE_KINDS, *TARGET_KINDS):
        kind_module(kind, "worker")
    for spec in task_specs().values():
        task_module(spec.NAMES[0], "worker")


class Forked(NamedTuple):
    """What a new worker needs in order to serve its backend."""

    backend: int
    connection: socket.socket
    slot: socket.socket


class ForkServer:
    def __init__(self, listener: socket.socket, postmaster: int, idle_seconds: float) -> None:
        self._listener = listener
        self._postmaster = postmaster
        self._idle_seconds = idle_seconds
        self._asking: set[socket.socket] = set()
        """These are the connections whose backends have not yet sent their descriptors."""
        self._workers: dict[int, socket.socket] = {}
        """This maps each worker's process id to the connection of its backend."""
        self._signals, self._signal_sender = socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        listener.setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._signal_sender.fileno(), warn_on_full_buffer=False)

    def run(self) -> Forked | None:
        """Return in each new worker. In this process, return None once it is idle or its server has stopped."""
        last_busy = time.monotonic()
        while self._listener.fileno() >= 0 or self._asking or self._workers:
            ready = self._wait()
            self._collect_ended_workers()
            for worker, connection in self._workers.items():
                if connection in ready:
                    os.kill(worker, signal.SIGKILL)
            for connection in self._asking & ready:
                if forked := self._fork(connection):
                    return forked
            if self._listener in ready:
                self._accept()
            if self._asking or self._workers:
                last_busy = time.monotonic()
            elif time.monotonic() - last_busy > self._idle_seconds or not process_exists(self._postmaster):
                self._stop_listening()
        return None

    def _wait(self) -> set[socket.socket]:
        watched = {each.fileno(): each for each in self._sockets() if each.fileno() >= 0}
        poller = select.poll()
        for descriptor in watched:
            poller.register(descriptor, select.POLLIN)
        ready = {watched[descriptor] for descriptor, _ in poller.poll(1000 * _LOOK_SECONDS)}
        if self._signals in ready:
            self._signals.recv(4096)
        return ready

    def _sockets(self) -> list[socket.socket]:
        return [self._listener, self._signals, *self._asking, *self._workers.values()]

    def _accept(self) -> None:
        with suppress(OSError):  # No more connections are queued.
            while True:
                connection, _ = self._listener.accept()
                if is_same_user(connection):
                    self._asking.add(connection)
                else:
                    connection.close()

    def _stop_listening(self) -> None:
        """Shut the listener down.

        A backend is then refused and starts another fork server, so none is left in the queue.
        """
        if self._listener.fileno() >= 0:
            self._listener.shutdown(socket.SHUT_RD)
            self._accept()
            self._listener.close()

    def _collect_ended_workers(self) -> None:
        while self._workers and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            worker, status = ended
            with suppress(OSError), self._workers.pop(worker) as connection:
                connection.send(FORK_MESSAGE.pack(worker, os.waitstatus_to_exitcode(status)))

    def _fork(self, connection: socket.socket) -> Forked | None:
        self._asking.remove(connection)
        message, descriptors, _, _ = socket.recv_fds(connection, FORK_MESSAGE.size, 3)
        if not message:
            connection.close()
            return None
        backend, wants_keras = FORK_MESSAGE.unpack(message)
        requests, slot, stderr = descriptors
        os.dup2(stderr, sys.stderr.fileno())  # If the import fails, the backend that asked for it reads why.
        os.close(stderr)
        if wants_keras:
            _import_for_fits()
        worker = os.fork()
        if worker == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (connection, self._signal_sender, *self._sockets()):
                inherited.close()
            return Forked(backend, socket.socket(fileno=requests), socket.socket(fileno=slot))
        os.close(requests)
        os.close(slot)
        os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # No later worker may inherit this backend's file.
        self._workers[worker] = connection
        with suppress(OSError):
            connection.send(FORK_MESSAGE.pack(worker, 0))
        return None
