"""Numbers and moments. Their column is float64, with NaN for NULL."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pgkeras.columns.number.spec import Number
from pgkeras.columns.worker import fields, json_values
from pgkeras.columns.worker.codecs import FeatureCodec, Measurer, Slots, Tensor
from pgkeras.columns.worker.measurers import SpreadMeasurer

_STEPS_IN_FLOAT32 = 2**13
"""Within this many steps of zero, rounding to float32 moves a value by under a two-thousandth of a step."""


class NumberCodec(FeatureCodec[Number]):
    field_type = fields.NUMBER

    def read(self, field: np.ndarray) -> np.ndarray:
        return fields.read_numbers(self.part.name, field)

    def parse(self, value: Any) -> float:
        return json_values.as_number(self.part.name, value, self.part.reading == "time")

    def measurer(self) -> Measurer | None:
        return None if self.part.raw else SpreadMeasurer()

    def encode(self, column: np.ndarray, out: Slots) -> None:
        number, missing = self.part, np.isnan(column)
        if number.reading == "real":  # A real's decimal text and its float64 differ; this makes them one again.
            column = column.astype(np.float32).astype(np.float64)
        if number.bounds:
            column = np.clip(column, number.bounds.low, number.bounds.high)
        out.values[:, 0] = np.where(missing, 0, (column - number.mean) / number.scale)
        if number.flagged:
            out.values[:, 1] = missing

    def encode_one(self, entry: float, out: Slots) -> None:
        number, missing = self.part, math.isnan(entry)
        if number.reading == "real":
            entry = float(np.float32(entry))
        if number.bounds:
            entry = min(max(entry, number.bounds.low), number.bounds.high)
        out.values[0, 0] = 0 if missing else (entry - number.mean) / number.scale
        if number.flagged:
            out.values[0, 1] = missing

    @property
    def export_guide(self) -> dict[str, Any]:
        return number_guide(self.part.reading, [(self.part.mean, self.part.scale)])

    def export(self, column: Tensor) -> Slots:
        """Encode with float64 operations, since a Normalization layer rounds large values and passes NaN on."""
        from keras import ops

        number, missing = self.part, ops.isnan(column)
        column = ops.cast(column, "float64")
        if number.bounds:
            column = ops.minimum(ops.maximum(column, exact(number.bounds.low)), exact(number.bounds.high))
        scaled = ops.cast((column - exact(number.mean)) / exact(number.scale), "float32")
        value = ops.where(missing, ops.zeros_like(scaled), scaled)
        return Slots(ops.concatenate([value, ops.cast(missing, "float32")], 1) if number.flagged else value)


def number_guide(reading: str, steps: Iterable[tuple[float, float]]) -> dict[str, Any]:
    """Tell the user how to feed an export a number. `steps` pairs some values with a difference that matters near each.

    Keras's predict() rounds an array of float64 to float32, and leaves one of complex128 as it is.
    """
    if reading == "real":
        return {"dtype": "float32", "null": "NaN"}
    needs_precision = reading == "time" or any(abs(value) > _STEPS_IN_FLOAT32 * step for value, step in steps)
    return {"dtype": "complex128" if needs_precision else "float64", "null": "NaN"}


def exact(numbers: float | Sequence[float]) -> np.ndarray:
    """Return the numbers as float64 constants, since Keras would take a Python float as float32."""
    return np.array(numbers, np.float64, ndmin=1)


CODEC = NumberCodec
