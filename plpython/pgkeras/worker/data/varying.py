"""Buffers whose records differ in length, since they hold texts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.worker.codecs import Codec
from pgkeras.errors import DATA_EXCEPTION, PgKerasError


class VaryingRecords:
    """A record is a run of fixed fields, then for each text its field and another run. A run may be empty."""

    def __init__(self, codecs: Sequence[Codec[Any]]) -> None:
        self.codecs: list[Codec[Any]] = []
        """Those of the texts."""
        self._runs = [0]
        for codec in codecs:
            if codec.field_type.hasobject:
                self.codecs.append(codec)
                self._runs.append(0)
            else:
                self._runs[-1] += codec.field_type.itemsize

    def split(self, buffer: bytes) -> np.ndarray:
        """The bytes of each run and text in turn, of the shape (rows, pieces)."""
        pieces, end = [], 0
        try:
            while end < len(buffer):
                start, end = end, end + self._runs[0]
                pieces.append(buffer[start:end])
                for codec, run in zip(self.codecs, self._runs[1:], strict=True):
                    start, middle = end, codec.field_end(buffer, end)
                    end = middle + run
                    pieces += buffer[start:middle], buffer[middle:end]
        except ValueError:
            end = -1
        if not 0 < end == len(buffer):
            raise PgKerasError(DATA_EXCEPTION, f"a buffer of {len(buffer)} bytes does not hold whole rows")
        return np.array(pieces, object).reshape(-1, 2 * len(self.codecs) + 1)

    def prepared(self, buffer: bytes) -> bytes:
        pieces = self.split(buffer)
        for codec, field in zip(self.codecs, pieces.T[1::2], strict=True):
            field[:] = codec.prepared(field)
        return b"".join(pieces.flat)
