"""The host's `max_workers` slots, and waiting for one.

A slot is a named socket (sockets.py), which closes however its holder ends. A datagram to it asks an idle holder to
give way. Servers that share a user and an installation, as the sites of one host do, share its slots.
"""

from __future__ import annotations

import itertools
import os
import socket
import time
import zlib
from contextlib import suppress

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.engine.site.sockets import SocketDirectory, socket_directory
from pgkeras.errors import PgKerasError
from pgkeras.settings import SETTINGS_FILE, Settings

WAITING = "pgkeras waiting for a worker"
_PAUSE_SECONDS = 0.02


def take(session: Session, settings: Settings) -> socket.socket:
    installation = zlib.crc32(os.fsencode(SETTINGS_FILE))
    names = [f"slot-{installation}-{number}" for number in range(settings.max_workers)]
    slot = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    slot.setblocking(False)
    try:
        with socket_directory() as directory:
            if not (directory.bind_any(slot, names) or _wait(session, directory, slot, names, settings.wait_seconds)):
                raise _all_taken(settings)
    except BaseException:
        slot.close()
        raise
    return slot


def _wait(session: Session, directory: SocketDirectory, slot: socket.socket, names: list[str], seconds: float) -> bool:
    """Wait for a slot. This asks one holder at a time, or every idle worker would end for the sake of one slot."""
    if not names:
        return False
    deadline = time.monotonic() + seconds
    holders = itertools.islice(itertools.cycle(names), os.getpid() % len(names), None)
    with session.showing(WAITING):
        while time.monotonic() < deadline:
            with suppress(OSError):  # The holder has just ended, or is too busy to read.
                slot.sendto(b"", directory.address(next(holders)))
            time.sleep(_PAUSE_SECONDS)
            if directory.bind_any(slot, names):
                return True
            session.check_interrupts()
    return False


def _all_taken(settings: Settings) -> PgKerasError:
    return PgKerasError(
        errors.TOO_MANY_WORKERS,
        f"host {socket.gethostname()} already runs its limit of {settings.max_workers} pgkeras workers",
        f"None became free in {settings.wait_seconds:g} s." if settings.max_workers else None,
        f'Try again later, or have the administrator raise "max_workers" or "wait_seconds" in {SETTINGS_FILE}.',
    )
