"""An array that the output should equal."""

from __future__ import annotations

import numpy as np

from pgkeras.spec.columns.vector import Vector
from pgkeras.worker.columns import fields
from pgkeras.worker.columns.base import TargetCodec


class VectorCodec(TargetCodec[Vector]):
    @property
    def field_type(self) -> np.dtype:
        return fields.elements(self.part.width)

    def read(self, field: np.ndarray) -> np.ndarray:
        return fields.read_elements(self.part.name, field)


CODEC = VectorCodec
