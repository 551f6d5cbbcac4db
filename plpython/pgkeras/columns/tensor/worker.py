"""An array to predict, with one scale. Its column is float32, with each row flattened."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgkeras.columns.tensor.spec import Tensor
from pgkeras.columns.worker import fields
from pgkeras.columns.worker.codecs import Measurer
from pgkeras.columns.worker.measurers import moments
from pgkeras.columns.worker.regression import RegressionCodec


class TensorCodec(RegressionCodec[Tensor]):
    def __init__(self, part: Tensor) -> None:
        super().__init__(part, [part.mean] * part.width, [part.scale] * part.width)

    @property
    def field_type(self) -> np.dtype:
        return fields.elements(self.part.width)

    def read(self, field: np.ndarray) -> np.ndarray:
        return fields.read_elements(self.part.name, field)

    def measurer(self) -> Measurer:
        return _Measurer()

    def export(self, output: Any) -> Any:
        from keras import ops

        return ops.cast(ops.reshape(output, (-1, *self.part.shape)), "float64") * self.scales[:1] + self.means[:1]


class _Measurer:
    def __init__(self) -> None:
        self._moments: list[list[float]] = []

    def add(self, column: np.ndarray) -> None:
        self._moments.append(moments(column))

    def report(self) -> dict[str, Any]:
        return {"moments": self._moments}


CODEC = TensorCodec
