"""Reading the fields of records. They lie at odd offsets, where numpy is slow, so each is copied out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pgkeras.columns.spec import NULL_NUMBER
from pgkeras.errors import LIMIT_EXCEEDED, PgKerasError, not_finite

NUMBER = np.dtype(">f8")
CODE = np.dtype(">i2")
VARYING = np.dtype(object)
_MOST_EXTRA_VALUES = 2**26


def elements(count: int) -> np.dtype:
    return np.dtype(("=f4", (count,)))


def doubles(count: int) -> np.dtype:
    return np.dtype(([("length", ">i4"), ("value", NUMBER)], (count,)))


def read_numbers(name: str, field: np.ndarray) -> np.ndarray:
    """Read a field of numbers, with NaN for NULL."""
    column = field.astype(np.float64)
    finite = np.isfinite(column)
    if not finite.all() and (column.view(np.uint64)[~finite] != NULL_NUMBER).any():
        raise not_finite(name)
    return column


def read_elements(name: str, field: np.ndarray, element: type = np.float32) -> np.ndarray:
    column: np.ndarray = np.require(field, element, "A")
    if not np.isfinite(column).all():
        raise not_finite(name)
    return column


def padded(name: str, values: np.ndarray, sizes: Sequence[int], least_width: int, filler: float) -> np.ndarray:
    """Return float32 rows of one width, of which each begins with as many of the values as its size says."""
    width = max(least_width, *sizes)
    if len(sizes) * (width - least_width) > _MOST_EXTRA_VALUES:
        message = f'column "{name}" has a row of {width} values, where training saw at most {least_width}'
        hint = "Cut such rows in a view, or predict from them one at a time."
        raise PgKerasError(LIMIT_EXCEEDED, message, "The rows beside it would need too much padding.", hint)
    column = np.full((len(sizes), width), filler, np.float32)
    column[np.arange(width) < np.array(sizes)[:, None]] = values
    return column


def text_end(buffer: bytes, start: int) -> int:
    return buffer.index(0, start) + 1


def read_text(field: bytes) -> str:
    return str(field[1:-1], "utf-8", "replace")
