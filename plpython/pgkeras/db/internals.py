"""Reaching Greenplum's own variables and functions, which the guards against its crashes need and no SQL offers."""

from __future__ import annotations

import functools
import sys
from typing import Any

from pgkeras.errors import FEATURE_NOT_SUPPORTED, PgKerasError


@functools.cache
def in_greenplum() -> bool:
    """Return whether this is Greenplum, whose plpy lacks `commit`. That test needs neither a query nor ctypes."""
    return "plpy" in sys.modules and not hasattr(sys.modules["plpy"], "commit")


def address_of(symbol: str) -> Any:
    """Return a server symbol's address.

    A build that hides it is refused, since a query could then restart the cluster.
    """
    try:
        import ctypes

        return ctypes.addressof(ctypes.c_char.in_dll(ctypes.PyDLL(None), symbol))
    except ImportError:
        raise unsupported_build("its PL/Python has no module ctypes") from None
    except ValueError:
        raise unsupported_build(f"it does not export the symbol {symbol}") from None


def unsupported_build(reason: str) -> PgKerasError:
    return PgKerasError(
        FEATURE_NOT_SUPPORTED,
        f"this build of Greenplum is not supported: {reason}",
        "pgkeras cannot guard it against the errors that would restart the cluster.",
        "Use Greenplum 6.24 or later, with PL/Python on Python 3.9, 3.10 or 3.11.",
    )
