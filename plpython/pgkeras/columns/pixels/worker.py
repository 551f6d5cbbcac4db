"""Arrays that the default network reads as images. Their column is that of any array."""

from __future__ import annotations

import numpy as np

from pgkeras.columns.array.worker import ArrayCodec
from pgkeras.columns.pixels.spec import Pixels
from pgkeras.columns.worker.codecs import Measurer, Slots, Tensor
from pgkeras.columns.worker.mirrors import MirrorMeasurer


class PixelsCodec(ArrayCodec):
    part: Pixels

    def measurer(self) -> Measurer:
        return MirrorMeasurer(self._as_images, super().measurer())

    def encode(self, column: np.ndarray, out: Slots) -> None:
        super().encode(column, Slots(out.images))
        if self.part.channels_first:
            out.images[:] = self._as_images(out.images).reshape(out.images.shape)

    def export(self, column: Tensor) -> Slots:
        from keras import ops

        scaled = super().export(column).values
        if self.part.channels_first:
            upright = ops.transpose(ops.reshape(scaled, (-1, *self.part.shape)), (0, 2, 3, 1))
            scaled = ops.reshape(upright, (-1, self.part.width))
        return Slots(images=scaled)

    def _as_images(self, column: np.ndarray) -> np.ndarray:
        if self.part.channels_first:
            return np.moveaxis(column.reshape(len(column), *self.part.shape), 1, 3)
        return column.reshape(len(column), *self.part.image_shape)


CODEC = PixelsCodec
