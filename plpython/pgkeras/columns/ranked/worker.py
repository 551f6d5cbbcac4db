"""Numbers for the default network. Their column is float64, with NaN for NULL."""

from __future__ import annotations

import bisect
import itertools
import math
from typing import Any, TypeVar

import numpy as np

from pgkeras.columns.number.worker import exact, number_guide
from pgkeras.columns.ranked.spec import SOFT_LIMIT, Ranked
from pgkeras.columns.spec import UNKNOWN
from pgkeras.columns.worker import fields, json_values
from pgkeras.columns.worker.codecs import NULL_INTEGER, FeatureCodec, Measurer, Slots, Tensor
from pgkeras.columns.worker.measurers import CountMeasurer, SpreadMeasurer

AnyRanked = TypeVar("AnyRanked", bound=Ranked)

_EXACT_IN_FLOAT32 = 2**24
_FAR = 1e6
"""At this many scales from the median, a value has reached its soft limit within float32's precision."""


class RankedCodec(FeatureCodec[AnyRanked]):
    field_type = fields.NUMBER
    ID_UNIT = 1
    """A number's id is how many whole units it holds."""

    def __init__(self, part: AnyRanked) -> None:
        super().__init__(part)
        self._knots = part.knots or [part.median]
        self._ids = np.array(part.ids)
        self._codes = np.append(np.arange(1, len(part.ids) + 1), 0)
        """Each position has a code. The last is that of UNKNOWN."""
        self._codes[part.untrained] = 0
        self._code_of_id = dict(zip(part.ids, self._codes[:-1].tolist(), strict=True))

    def read(self, field: np.ndarray) -> np.ndarray:
        return fields.read_numbers(self.part.name, field)

    def parse(self, value: Any) -> float:
        return json_values.as_number(self.part.name, value, self.part.reading == "time")

    def measurer(self) -> Measurer:
        return _RankedMeasurer(self)

    def id_positions(self, column: np.ndarray) -> np.ndarray:
        ids = np.floor(column / self.ID_UNIT)
        positions = np.minimum(np.searchsorted(self._ids, ids), len(self._ids) - 1)
        return np.where(self._ids[positions] == ids, positions, UNKNOWN)

    def id_counts(self, column: np.ndarray) -> np.ndarray | None:
        if not self.part.ids:
            return None
        codes = self._codes[self.id_positions(column[~np.isnan(column)])]
        return np.roll(np.bincount(codes, minlength=len(self._codes)), -1)

    @np.errstate(over="ignore")
    def encode(self, column: np.ndarray, out: Slots) -> None:
        part, missing = self.part, np.isnan(column)
        if part.reading == "real":  # A real's decimal text and its float64 differ; this makes them one again.
            column = column.astype(np.float32).astype(np.float64)
        filled = np.where(missing, part.median, column)
        if part.rest and part.tame:
            is_inlier = (filled > part.tame.low) & (filled < part.tame.high)
            filled = np.where(is_inlier, np.clip(filled, part.rest.low, part.rest.high), filled)
        scaled = np.clip((filled - part.median) / part.scale, -_FAR, _FAR)
        out.values[:, 0] = scaled / np.sqrt(1 + np.square(scaled / SOFT_LIMIT))
        if part.flagged:
            out.values[:, 1] = missing
        if part.has_rank:
            out.ranks[:, 0] = np.interp(filled, self._knots, np.arange(len(self._knots)))
        if part.ids:
            out.codes[:, 0] = self._codes[self.id_positions(column)]

    def encode_one(self, entry: float, out: Slots) -> None:
        part, missing = self.part, math.isnan(entry)
        if missing:
            entry = part.median
        elif part.reading == "real":
            entry = float(np.float32(entry))
        size = entry
        if part.rest and part.tame and part.tame.low < entry < part.tame.high:
            size = min(max(entry, part.rest.low), part.rest.high)
        scaled = (size - part.median) / part.scale
        if abs(scaled) > _FAR:
            scaled = math.copysign(_FAR, scaled)
        out.values[0, 0] = scaled / math.hypot(1, scaled / SOFT_LIMIT)
        if part.flagged:
            out.values[0, 1] = missing
        if part.has_rank:
            out.ranks[0, 0] = self._rank(entry)
        if part.ids:
            out.codes[0, 0] = 0 if missing else self._code_of_id.get(entry // self.ID_UNIT, 0)

    def stand_in(self, value: float, rounded: float) -> float:
        """Return the number to store in a reference row. An id stays exact, since the encoding holds it already."""
        return value if value in self._code_of_id else rounded

    @property
    def export_guide(self) -> dict[str, Any]:
        part = self.part
        if part.reading == "number" and any(abs(each) >= _EXACT_IN_FLOAT32 for each in part.ids):
            return {"dtype": "int64", "null": NULL_INTEGER}
        bins = [(low, high - low) for low, high in itertools.pairwise(part.knots)]
        is_exact = all(each.is_integer() and abs(each) < _EXACT_IN_FLOAT32 for each in part.knots or [part.median])
        return number_guide(part.reading, [] if is_exact and part.scale >= 1 else [(part.median, part.scale), *bins])

    def export(self, column: Tensor) -> Slots:
        from keras import ops

        part, missing = self.part, ops.isnan(column)
        filled = ops.where(missing, exact(part.median), ops.cast(column, "float64"))
        size = filled
        if part.rest and part.tame:
            is_inlier = ops.logical_and(filled > exact(part.tame.low), filled < exact(part.tame.high))
            nearest = ops.minimum(ops.maximum(filled, exact(part.rest.low)), exact(part.rest.high))
            size = ops.where(is_inlier, nearest, filled)
        scaled = ops.clip(ops.cast((size - exact(part.median)) / exact(part.scale), "float32"), -_FAR, _FAR)
        values = scaled / ops.sqrt(1 + ops.square(scaled / SOFT_LIMIT))
        if part.flagged:
            values = ops.concatenate([values, ops.cast(missing, "float32")], 1)
        ranks = self._exported_rank(filled) if part.has_rank else None
        return Slots(values, ranks, self._exported_code(filled, missing) if part.ids else None)

    def _rank(self, number: float) -> float:
        knots = self._knots
        above = bisect.bisect_right(knots, number)
        if above in (0, len(knots)):
            return max(above - 1, 0)
        return above - (knots[above] - number) / (knots[above] - knots[above - 1])

    def _exported_rank(self, filled: Tensor) -> Tensor:
        from keras import ops

        if len(self._knots) == 1:
            return ops.zeros_like(filled, "float32")
        shares = ops.cast((filled - exact(self._knots[:-1])) / np.diff(self._knots), "float32")
        return ops.sum(ops.clip(shares, 0, 1), 1, keepdims=True)

    def _exported_code(self, filled: Tensor, missing: Tensor) -> Tensor:
        import keras
        from keras import ops

        vocabulary = [int(each) for each in self.part.ids]
        lookup = keras.layers.IntegerLookup(vocabulary=vocabulary, oov_token=vocabulary[0] - 1)
        positions = lookup(ops.cast(ops.floor(filled / exact(self.ID_UNIT)), "int64"))
        codes = ops.take(np.roll(self._codes, 1).astype(np.float32), positions)
        return ops.where(missing, ops.zeros_like(codes), codes)


class _RankedMeasurer:
    def __init__(self, codec: RankedCodec[Any]) -> None:
        self._codec = codec
        self._spread = SpreadMeasurer()
        self._counts = CountMeasurer(len(codec.part.ids))

    def add(self, column: np.ndarray) -> None:
        self._spread.add(column)
        if self._codec.part.ids:
            self._counts.add(self._codec.id_positions(column))

    def report(self) -> dict[str, Any]:
        return {**self._spread.report(), **self._counts.report()}


CODEC = RankedCodec
