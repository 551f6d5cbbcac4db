"""Row weights. Their column is float64."""

from __future__ import annotations

import numpy as np

from pgkeras.columns.weight.spec import HEAVIEST, Weight, bad_weight, heavy_weight
from pgkeras.columns.worker import fields
from pgkeras.columns.worker.codecs import Codec, Measurer
from pgkeras.columns.worker.measurers import SpreadMeasurer


class WeightCodec(Codec[Weight]):
    field_type = fields.NUMBER

    def read(self, field: np.ndarray) -> np.ndarray:
        column = field.astype(np.float64)
        if not ((column >= 0) & np.isfinite(column)).all():
            raise bad_weight(self.part.name)
        if (column > HEAVIEST).any():
            raise heavy_weight(self.part.name)
        return column

    def measurer(self) -> Measurer:
        return SpreadMeasurer()


CODEC = WeightCodec
