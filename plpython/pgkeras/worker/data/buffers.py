"""Reading buffers into columns: float64 numbers with NaN for NULL, int codes, and float32 arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgkeras.errors import DATA_EXCEPTION, PgKerasError, not_finite
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import NULL_NUMBER, Array, Category, Classes, Encoding, Feature, Target, Vector


class Columns(NamedTuple):
    features: list[np.ndarray]
    targets: list[np.ndarray]
    scaled: bool = False
    """Whether the features' scaling has been applied already."""

    def __len__(self) -> int:
        return len(self.features[0])


class BufferReader:
    def __init__(self, encoding: Encoding, layout: str, with_targets: bool = True) -> None:
        self._encoding = encoding
        self._layout = layout
        self._parts: list[Feature | Target] = [*encoding.features, *(encoding.targets if with_targets else [])]
        self._record = np.dtype([(f"f{number}", *_field_type(part)) for number, part in enumerate(self._parts)])

    def read(self, buffer: Payload) -> Columns:
        columns = self._read_madlib(buffer) if self._layout == "madlib" else self._read_records(buffer)
        split = len(self._encoding.features)
        return Columns(columns[:split], columns[split:], scaled=self._layout == "madlib")

    def _read_records(self, buffer: Payload) -> list[np.ndarray]:
        table = np.frombuffer(buffer, self._record, _row_count(buffer, self._record.itemsize))
        return [_checked(part, table[f"f{number}"]) for number, part in enumerate(self._parts)]

    def _read_madlib(self, buffer: Payload) -> list[np.ndarray]:
        """Each input's float32 block, then each target's int16 block."""
        types = [np.dtype(np.float32 if isinstance(part, Array) else np.int16) for part in self._parts]
        sizes = [part.width * each.itemsize for part, each in zip(self._parts, types, strict=True)]
        rows, offset, columns = _row_count(buffer, sum(sizes)), 0, []
        for part, element, size in zip(self._parts, types, sizes, strict=True):
            block = np.frombuffer(buffer, element, rows * part.width, offset).reshape(rows, part.width)
            columns.append(block.argmax(axis=1) if isinstance(part, Classes) else _checked(part, block))
            offset += rows * size
        return columns


def _field_type(part: Feature | Target) -> tuple[str, tuple[int, ...]]:
    if isinstance(part, (Array, Vector)):
        return "=f4", (part.width,)
    return (">i2" if isinstance(part, (Category, Classes)) else ">f8"), ()


def _row_count(buffer: Payload, row_bytes: int) -> int:
    rows, rest = divmod(len(buffer), row_bytes)
    if rest or not rows:
        raise PgKerasError(
            DATA_EXCEPTION, f"a buffer of {len(buffer)} bytes does not hold whole rows of {row_bytes} bytes"
        )
    return rows


def _checked(part: Feature | Target, column: np.ndarray) -> np.ndarray:
    if isinstance(part, (Category, Classes)):
        return column.astype(np.int32)
    # A record's fields lie at odd offsets, where numpy is slow.
    column = column.astype(np.float64) if column.ndim == 1 else np.require(column, np.float32, "A")
    finite = np.isfinite(column)
    if not finite.all() and (column.ndim > 1 or (column.view(np.uint64)[~finite] != NULL_NUMBER).any()):
        raise not_finite(part.name)
    return column
