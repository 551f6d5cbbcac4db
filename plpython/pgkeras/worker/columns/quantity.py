"""A number to predict."""

from __future__ import annotations

import numpy as np

from pgkeras.spec.columns.quantity import Quantity
from pgkeras.worker.columns import fields
from pgkeras.worker.columns.base import Measurer, TargetCodec
from pgkeras.worker.columns.measurers import SpreadMeasurer


class QuantityCodec(TargetCodec[Quantity]):
    field_type = fields.NUMBER

    def read(self, field: np.ndarray) -> np.ndarray:
        return fields.read_numbers(self.part.name, field)

    def measurer(self) -> Measurer:
        return SpreadMeasurer()

    def truths(self, column: np.ndarray) -> np.ndarray:
        return ((column - self.part.mean) / self.part.scale).astype(np.float32).reshape(-1, 1)


CODEC = QuantityCodec
