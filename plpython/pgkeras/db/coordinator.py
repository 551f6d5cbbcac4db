"""Whether Greenplum's coordinator may run a query now.

It may not while an outer query, other than a cursor, holds the segments. PL/Python then fails to begin its
subtransaction, and lets that error jump over the interpreter's frames. Python 3.11 dies of it at the next call, and the
cluster restarts. No SQL can ask about this state or catch the error, so this module reads the dispatcher's own list.
"""

from __future__ import annotations

import functools
from typing import Any

from pgkeras.db import internals
from pgkeras.errors import FEATURE_NOT_SUPPORTED, PgKerasError

LOOP_HINT = (
    "Call the function by itself: SELECT * FROM f(...). To call it for each row of a query, loop: "
    "DO $$ DECLARE r record; BEGIN FOR r IN SELECT ... LOOP PERFORM f(r.a, ...); END LOOP; END $$. "
    "To store or join its rows, loop over them and INSERT each; for predictions, use madlib_predict_table "
    "or madlib_forecast_table."
)
_MAX_STATE_BYTES = 256


class BusyError(PgKerasError):
    def __init__(self) -> None:
        super().__init__(
            FEATURE_NOT_SUPPORTED,
            "this function cannot run while its query is still running on the segments",
            "It runs queries of its own, and stands above a step such as a LIMIT, an aggregate, a window or a join.",
            LOOP_HINT,
        )


def is_busy() -> bool:
    return internals.in_greenplum() and _dispatcher().has_plain_query()


class _Dispatcher:
    """The dispatcher of Greenplum's cdbdisp.c. Each running query has a handle, which points to its state."""

    def __init__(self) -> None:
        handles = internals.address_of("open_dispatcher_handles")
        import ctypes

        class Handle(ctypes.Structure):
            pass

        state = ctypes.POINTER(ctypes.c_ubyte)
        Handle._fields_ = [("state", state), ("owner", ctypes.c_void_p), ("next", ctypes.POINTER(Handle))]
        self._first_handle: Any = ctypes.POINTER(Handle).from_address(handles)
        self._make_state = ctypes.PYFUNCTYPE(state, ctypes.c_bool)(internals.address_of("cdbdisp_makeDispatcherState"))
        self._destroy_state = ctypes.PYFUNCTYPE(None, state)(internals.address_of("cdbdisp_destroyDispatcherState"))

    def has_plain_query(self) -> bool:
        handle = self._first_handle
        while handle:
            if handle.contents.state and not handle.contents.state[self._cursor_flag]:
                return True
            handle = handle.contents.next
        return False

    @functools.cached_property
    def _cursor_flag(self) -> int:
        """Find the offset of isExtendedQuery in a state, which varies by release.

        All else is zero in a new cursor's state.
        """
        state = self._make_state(True)
        try:
            return next(offset for offset in range(_MAX_STATE_BYTES) if state[offset])
        finally:
            self._destroy_state(state)


@functools.cache
def _dispatcher() -> _Dispatcher:
    return _Dispatcher()
