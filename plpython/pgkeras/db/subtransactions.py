"""A subtransaction that survives a cancel on Greenplum, where `with plpy.subtransaction()` does not.

The coordinator waits for the segments as a subtransaction begins and ends. A cancel at either point leaves plpy's list
of open subtransactions wrong. plpy then ends one twice, which is a FATAL error, or never, which leaves the connection
in a failed transaction.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pgkeras.db import internals, long_jumps


@contextmanager
def subtransaction(plpy: Any, keep: bool) -> Iterator[None]:
    """Roll back what the block does if it fails, or if `keep` is false."""
    inner = plpy.subtransaction()
    failure: type[Exception] | None = Exception  # Any exception's type asks for a rollback.
    try:
        _uninterrupted(inner.enter)
        yield
        failure = None if keep else failure
    finally:
        try:
            with suppress(ValueError):  # It never began.
                _uninterrupted(inner.exit, failure, None, None)
        except KeyboardInterrupt:  # Greenplum's cancel also reaches Python this way, at any line.
            with suppress(ValueError):  # It has ended already.
                _uninterrupted(inner.exit, Exception, None, None)
            raise


def _uninterrupted(function: Callable[..., Any], *arguments: Any) -> None:
    """Call it between the server's HOLD_INTERRUPTS and RESUME_INTERRUPTS. A server error also resumes them."""
    if not internals.in_greenplum():  # PostgreSQL does not wait here.
        function(*arguments)
        return
    import ctypes

    holds = ctypes.c_int32.from_address(internals.address_of("InterruptHoldoffCount"))
    before = holds.value
    try:
        holds.value = before + 1
        long_jumps.survived(function, *arguments)
    finally:
        holds.value = before
