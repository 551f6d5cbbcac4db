"""A label to predict. Its column holds class numbers, with UNKNOWN for a class that training did not see."""

from __future__ import annotations

import numpy as np

from pgkeras.spec.columns.classes import Classes
from pgkeras.worker.columns import fields
from pgkeras.worker.columns.base import TargetCodec


class ClassesCodec(TargetCodec[Classes]):
    PACKED_AS_INDEX = True
    field_type = fields.CODE

    def read(self, field: np.ndarray) -> np.ndarray:
        return field.astype(np.int32)


CODEC = ClassesCodec
