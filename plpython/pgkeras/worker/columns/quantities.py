"""An array of numbers to predict."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgkeras.spec.columns.quantities import Quantities
from pgkeras.worker.columns import fields
from pgkeras.worker.columns.base import Measurer
from pgkeras.worker.columns.measurers import ElementMeasurer
from pgkeras.worker.columns.regression import RegressionCodec


class QuantitiesCodec(RegressionCodec[Quantities]):
    def __init__(self, part: Quantities) -> None:
        super().__init__(part, part.means, part.scales)

    @property
    def field_type(self) -> np.dtype:
        return fields.elements(self.part.width)

    def read(self, field: np.ndarray) -> np.ndarray:
        return fields.read_elements(self.part.name, field)

    def measurer(self) -> Measurer:
        return _Measurer([self.part.width])


class _Measurer(ElementMeasurer):
    def report(self) -> dict[str, Any]:
        return {"elements": self.channels(0)["moments"]}


CODEC = QuantitiesCodec
