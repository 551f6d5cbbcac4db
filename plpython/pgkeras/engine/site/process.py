"""A worker's process: taking a slot, starting it, killing it, and telling why it died."""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import tempfile
import zlib
from pathlib import Path

from pgkeras import errors
from pgkeras.errors import PgKerasError
from pgkeras.settings import SETTINGS_FILE, Settings

_SCRIPT = Path(__file__).parents[2] / "worker" / "__main__.py"
_LAST_WORDS_BYTES = 2000
_SIGNS_OF_NO_MEMORY = ("MemoryError", "bad_alloc", "allocate memory", "allocation", "ut of memory")


class Process:
    def __init__(self, settings: Settings) -> None:
        """Does not wait for the process to be ready: requests queue in the socket."""
        with _take_slot(settings.max_workers) as slot:
            self.socket, their_socket = socket.socketpair()
            self.socket.setblocking(False)
            self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the process
            with their_socket:
                self._child = self._start(settings, their_socket, slot)

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()
        self.socket.close()
        self._stderr.close()

    def cause_of_death(self) -> PgKerasError:
        """For a process whose socket has closed."""
        if self._stderr.closed:
            return PgKerasError(errors.WORKER_FAILED, "the pgkeras worker was stopped after an earlier error")
        self._child.kill()  # No effect on the status of one that is already ending.
        status = self._child.wait()
        last_words = self._last_words()
        worker = f"the pgkeras worker on host {socket.gethostname()}"
        if any(sign in last_words for sign in _SIGNS_OF_NO_MEMORY):
            return PgKerasError(errors.OUT_OF_MEMORY, f"{worker} ran out of memory", last_words)
        if status == -signal.SIGKILL:
            detail = "The system does that to a process when memory runs out."
            return PgKerasError(errors.WORKER_FAILED, f"{worker} was killed", detail, "Try a smaller batch or network.")
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return PgKerasError(errors.WORKER_FAILED, f"{worker} {how}", last_words or None, 'Run "pgkeras doctor".')

    def _start(self, settings: Settings, connection: socket.socket, slot: socket.socket) -> subprocess.Popen[bytes]:
        arguments = [connection.fileno(), os.getpid(), settings.idle_seconds, settings.max_worker_megabytes or 0]
        try:
            return subprocess.Popen(
                [settings.worker_python, "-I", str(_SCRIPT), *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._stderr,
                pass_fds=(connection.fileno(), slot.fileno()),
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

    def _last_words(self) -> str:
        """The last line that the process wrote to stderr."""
        size = self._stderr.seek(0, os.SEEK_END)
        self._stderr.seek(max(0, size - _LAST_WORDS_BYTES))
        return self._stderr.read().decode("ascii", "ignore").strip().rpartition("\n")[2]


def _take_slot(limit: int) -> socket.socket:
    """One of the host's worker slots: a name in Linux's abstract namespace, freed however its holder ends.

    Servers that share an installation, as the sites of one host do, share its slots.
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
