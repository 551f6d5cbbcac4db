"""Reading the fields of records. They lie at odd offsets, where numpy is slow, so each is copied out."""

from __future__ import annotations

import numpy as np

from pgkeras.columns.spec import NULL_NUMBER
from pgkeras.errors import not_finite

NUMBER = np.dtype(">f8")
CODE = np.dtype(">i2")
VARYING = np.dtype(object)


def elements(count: int) -> np.dtype:
    return np.dtype(("=f4", (count,)))


def doubles(count: int) -> np.dtype:
    return np.dtype(([("length", ">i4"), ("value", NUMBER)], (count,)))


def read_numbers(name: str, field: np.ndarray) -> np.ndarray:
    """NULL becomes NaN."""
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


def text_end(buffer: bytes, start: int) -> int:
    return buffer.index(0, start) + 1


def read_text(field: bytes) -> str:
    return str(field[1:-1], "utf-8", "replace")
