"""Categories that have embeddings. Their column is that of any category."""

from __future__ import annotations

import numpy as np

from pgkeras.columns.category.worker import CategoryCodec
from pgkeras.columns.code.spec import Code
from pgkeras.columns.worker.codecs import Slots, Tensor


class CodeCodec(CategoryCodec):
    def __init__(self, part: Code) -> None:
        super().__init__(part)
        self._codes = ((self.slots + 1) % len(self.slots)).astype(np.float32)
        """Each position has a code. The slot for unknown values, which is last, gets the code 0."""

    def encode(self, column: np.ndarray, out: Slots) -> None:
        out.codes[:, 0] = self._codes[column]

    def encode_one(self, entry: int, out: Slots) -> None:
        out.codes[0, 0] = self._codes[entry]

    def export(self, column: Tensor) -> Slots:
        from keras import ops

        return Slots(None, codes=ops.take(np.roll(self._codes, 1), self.exported_lookup(column)))


CODEC = CodeCodec
