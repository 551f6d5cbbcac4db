"""Image files. Their column is uint8: each row has a 1 if there is an image, and then its pixels.

A field is a file, or after `prepared` a P and such a row.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pgkeras.columns.image.spec import CHANNELS, Image
from pgkeras.columns.worker import fields, files
from pgkeras.columns.worker.codecs import FeatureCodec, Measurer, Slots, Tensor
from pgkeras.columns.worker.mirrors import MirrorMeasurer

_PIXELS = b"P"


class ImageCodec(FeatureCodec[Image]):
    field_type = fields.VARYING

    def __init__(self, part: Image) -> None:
        super().__init__(part)
        self._size = math.prod(part.shape)

    def field_end(self, buffer: bytes, start: int) -> int:
        return files.field_end(buffer, start) if files.is_packed(buffer, start) else start + 2 + self._size

    def prepared(self, field: np.ndarray) -> np.ndarray:
        return np.array([_PIXELS + row.tobytes() for row in self.read(field)], object)

    def read(self, field: np.ndarray) -> np.ndarray:
        return np.array(
            [
                self._entry(files.read_file(each)) if files.is_packed(each) else np.frombuffer(each[1:], np.uint8)
                for each in field
            ]
        )

    def parse(self, value: Any) -> np.ndarray:
        return self._entry(files.parse_file(self.part.name, value))

    def measurer(self) -> Measurer | None:
        return MirrorMeasurer(self._as_images) if self.part.apart else None

    def encode(self, column: np.ndarray, out: Slots) -> None:
        pixels = out.images if self.part.apart else out.values
        np.subtract(column[:, 1:], np.float32(self.part.mean), out=pixels)
        pixels *= column[:, :1] / np.float32(self.part.scale)
        if self.part.apart:
            out.values[:] = 1 - column[:, :1]

    def as_numbers(self, column: np.ndarray) -> np.ndarray:
        """Describe each image, for drift, by each channel's mean, its contrast and its sharpness."""
        images = self._as_images(column).astype(np.float32)
        grey = images.mean(axis=3)
        steps = np.abs(np.diff(grey, axis=2, prepend=grey[:, :, :1]))
        numbers = np.column_stack([images.mean(axis=(1, 2)), grey.std(axis=(1, 2)), steps.mean(axis=(1, 2))])
        return np.where(column[:, :1], numbers, np.nan)

    @property
    def export_guide(self) -> dict[str, Any]:
        takes = f"{CHANNELS[self.part.shape[2]]} pixels from 0 to 255, of the upright image after bilinear resizing"
        return {"dtype": "float32", "shape": self.part.shape, "takes": takes, "null": -1}

    def export(self, column: Tensor) -> Slots:
        from keras import ops

        pixels = ops.reshape(column, (-1, self._size))
        present = ops.cast(ops.greater(ops.max(pixels, 1, keepdims=True), -1), "float32")
        scaled = (pixels - self.part.mean) * (present / self.part.scale)
        return Slots(1 - present, images=scaled) if self.part.apart else Slots(scaled)

    def _as_images(self, column: np.ndarray) -> np.ndarray:
        return column[:, 1:].reshape(len(column), *self.part.shape)

    def _entry(self, file: bytes | None) -> np.ndarray:
        from pgkeras.worker.images import resized_pixels

        entry = np.zeros(1 + self._size, np.uint8)
        if file is not None:
            entry[0], entry[1:] = 1, resized_pixels(file, self.part.name, self.part.shape).ravel()
        return entry


CODEC = ImageCodec
