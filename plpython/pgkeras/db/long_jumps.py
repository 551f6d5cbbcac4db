"""Letting Python 3.11 survive a server error that jumps over its frames.

On Greenplum's coordinator, plpy waits for the segments as it begins and ends each statement's subtransaction, and does
not catch a cancel that arrives then. Python 3.11 is left pointing into a part of the C stack that is gone, and its next
call crashes the cluster. So while plpy runs, that pointer says that no Python is running, which the jump makes true.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from pgkeras.db import coordinator


def survived(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function of plpy."""
    state = _thread_state()
    if state is None:
        return function(*arguments)
    running = state.c_frame
    try:
        state.c_frame = state.no_frame_address
        return function(*arguments)
    finally:
        state.c_frame = running


@functools.cache
def _thread_state() -> Any:
    if sys.version_info[:2] != (3, 11) or not coordinator.is_watched():
        return None
    import ctypes

    class ThreadState(ctypes.Structure):
        """The start of PyThreadState, which is the same in every release of 3.11."""

        _fields_ = [("links", ctypes.c_void_p * 3), ("counters", ctypes.c_int * 7), ("c_frame", ctypes.c_void_p)]
        no_frame = (ctypes.c_void_p * 3)()
        no_frame_address = ctypes.addressof(no_frame)

    return ThreadState.from_address(ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))())
