"""An array of numbers to predict."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgkeras.columns.quantities.spec import Quantities
from pgkeras.columns.worker import fields
from pgkeras.columns.worker.codecs import Measurer
from pgkeras.columns.worker.measurers import ElementMeasurer
from pgkeras.columns.worker.regression import RegressionCodec


class QuantitiesCodec(RegressionCodec[Quantities]):
    def __init__(self, part: Quantities) -> None:
        super().__init__(part, part.means, part.scales)

    @property
    def field_type(self) -> np.dtype:
        return fields.elements(self.part.width) if self.part.packed_as_real else fields.doubles(self.part.width)

    def read(self, field: np.ndarray) -> np.ndarray:
        return fields.read_elements(self.part.name, field["value"] if field.dtype.names else field, np.float64)

    def measurer(self) -> Measurer:
        return _Measurer([self.part.width])


class _Measurer(ElementMeasurer):
    """Each element is measured in a power of two near its size, since a float64's square can overflow or vanish."""

    _exponents: np.ndarray | None = None

    def add(self, column: np.ndarray) -> None:
        if self._exponents is None:
            self._exponents = np.frexp(np.abs(column).max(axis=0))[1]
        super().add(np.ldexp(column, -self._exponents))

    def report(self) -> dict[str, Any]:
        moments = np.array(self.channels(0)["moments"])
        if self._exponents is not None:
            moments[:, 1:] = np.ldexp(moments[:, 1:], self._exponents[:, None])
        return {"elements": moments.tolist()}


CODEC = QuantitiesCodec
