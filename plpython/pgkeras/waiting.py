"""Waiting for the other end of a worker's socket without going to sleep."""

from __future__ import annotations

import functools
import os
import select
import time

from pgkeras.cores import usable_cores

_AWAKE_SECONDS = 0.0005
_LOOK_SECONDS = 0.02
_RECOUNT_SECONDS = 10


def stay_awake(poller: select.poll | select.epoll) -> list[tuple[int, int]]:
    """Poll for a moment, if a core is free anyway, and return the events that came.

    Waking a core that has gone to sleep costs more than predicting one row.
    """
    started = time.monotonic()
    if not _cores_are_free(started // _LOOK_SECONDS):
        return []
    while not (events := poller.poll(0)) and time.monotonic() - started < _AWAKE_SECONDS:
        os.sched_yield()  # The other end may be waiting for this very core.
    return events


@functools.lru_cache(maxsize=1)
def _cores_are_free(_period: float) -> bool:
    """Return whether every runnable thread of the host has a core."""
    try:
        with open("/proc/loadavg", "rb") as file:
            runnable = file.read().split()[3].partition(b"/")[0]
    except OSError:  # A hardened service may not see this file.
        return False
    return int(runnable) <= _cores(time.monotonic() // _RECOUNT_SECONDS)


@functools.lru_cache(maxsize=1)
def _cores(_period: float) -> int:
    """Count the usable cores once in a period, since reading their files takes longer than predicting a row."""
    return usable_cores()
