"""A number to predict."""

from __future__ import annotations

import numpy as np

from pgkeras.columns.number.worker import exact
from pgkeras.columns.quantity.spec import Quantity
from pgkeras.columns.worker import fields
from pgkeras.columns.worker.codecs import Measurer, Tensor
from pgkeras.columns.worker.measurers import SpreadMeasurer
from pgkeras.columns.worker.regression import RegressionCodec


class QuantityCodec(RegressionCodec[Quantity]):
    field_type = fields.NUMBER

    def __init__(self, part: Quantity) -> None:
        super().__init__(part, [part.mean], [part.scale])

    def read(self, field: np.ndarray) -> np.ndarray:
        return fields.read_numbers(self.part.name, field)

    def measurer(self) -> Measurer:
        return SpreadMeasurer()

    def inliers(self, truth: np.ndarray) -> np.ndarray | None:
        if self.part.bounds is None:
            return None
        value = truth[:, 0] * self.scales + self.means
        return np.asarray((value >= self.part.bounds.low) & (value <= self.part.bounds.high))

    def values(self, output: np.ndarray) -> np.ndarray:
        values, part = super().values(output), self.part
        values = values if part.floor is None else np.maximum(values, part.floor)
        return values if part.ceiling is None else np.minimum(values, part.ceiling)

    def export(self, output: Tensor) -> Tensor:
        from keras import ops

        values, part = super().export(output), self.part
        values = values if part.floor is None else ops.maximum(values, exact(part.floor))
        return values if part.ceiling is None else ops.minimum(values, exact(part.ceiling))

    def answers(self, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.values(output)[:, 0], np.full(len(output), np.nan)


CODEC = QuantityCodec
