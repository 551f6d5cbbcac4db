"""Letting Python survive a server error that jumps over its frames.

On Greenplum's coordinator, plpy waits for the segments as it begins and ends each statement's subtransaction, and does
not catch a cancel that arrives then. Python is left pointing into a part of the C stack that is gone, so its next call
crashes the cluster. It also goes on counting the lost frames towards its recursion limit. So while plpy runs, the
thread's state says that no Python is running, which the jump makes true.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from pgkeras.db import internals


def survived(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function of plpy."""
    return call_as_outermost(function, *arguments) if internals.in_greenplum() else function(*arguments)


def call_as_outermost(function: Callable[..., Any], *arguments: Any) -> Any:
    state = _thread_state()
    frame, recursion = state.frame, state.recursion
    try:
        state.frame, state.recursion = state.idle_frame, state.idle_recursion
        return function(*arguments)
    finally:
        state.frame, state.recursion = frame, recursion


@functools.cache
def _thread_state() -> Any:
    """Describe the start of PyThreadState, which changes only from one minor version of Python to the next."""
    import ctypes

    def pointers(count: int) -> Any:
        return ctypes.c_void_p * count

    recursion, frame = ("recursion", ctypes.c_int), ("frame", ctypes.c_void_p)
    layouts: dict[tuple[int, ...], list[Any]] = {
        (3, 9): [("links", pointers(3)), frame, recursion],
        (3, 10): [("links", pointers(4)), recursion, ("counters", ctypes.c_int * 3), frame],
        (3, 11): [
            ("links", pointers(3)),
            ("flags", ctypes.c_int * 2),
            recursion,
            ("counters", ctypes.c_int * 4),
            frame,
        ],
    }
    version = sys.version_info[:2]
    if version not in layouts:
        raise internals.unsupported_build(f"its PL/Python runs Python {version[0]}.{version[1]}")

    class ThreadState(ctypes.Structure):
        _fields_ = layouts[version]
        empty_frame = pointers(3)()
        idle_frame = None if version == (3, 9) else ctypes.addressof(empty_frame)
        idle_recursion = sys.getrecursionlimit() if version == (3, 11) else 0  # Python 3.11 counts down.

    return ThreadState.from_address(ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))())
