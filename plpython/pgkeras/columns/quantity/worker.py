"""A number to predict."""

from __future__ import annotations

import numpy as np

from pgkeras.columns.quantity.spec import Quantity
from pgkeras.columns.worker import fields
from pgkeras.columns.worker.codecs import Measurer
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

    def inliers(self, column: np.ndarray) -> np.ndarray | None:
        bounds = self.part.bounds
        return None if bounds is None else (column >= bounds.low) & (column <= bounds.high)

    def answers(self, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.values(output)[:, 0], np.full(len(output), np.nan)


CODEC = QuantityCodec
