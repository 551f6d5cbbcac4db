"""An image file, as its pixels at one size."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from pgkeras.columns.spec import Feature
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.images import ImageInput, Images
from pgkeras.networks.inputs.values import Values

CHANNELS = {1: "grey", 3: "RGB", 4: "RGBA"}


@dataclass
class Image(Feature):
    """The network gets (pixel - mean) / scale, from pixels of 0 to 255, and zeros for a missing image."""

    KIND: ClassVar[str] = "image"
    IS_ARRAY: ClassVar[bool] = True
    IS_FILE: ClassVar[bool] = True
    HAS_PIXELS: ClassVar[bool] = True
    shape: list[int]
    """These are the height, the width and the number of channels."""
    mean: float = 0.0
    scale: float = 255.0
    apart: bool = False
    """This says whether the pixels go into the default network's input for images.

    A flag for a missing image then goes beside them.
    """
    flips: bool = False
    shifts: bool = False

    @property
    def inputs(self) -> list[InputGroup]:
        if self.apart:
            return [Values(1), Images([ImageInput(self.shape, self.flips, self.shifts)])]
        return [Values(math.prod(self.shape))]

    @property
    def row_shape(self) -> list[int]:
        return self.shape

    @property
    def details(self) -> str:
        height, width, channels = self.shape
        return f"{width} pixels wide and {height} high, {CHANNELS[channels]}, mean {self.mean:g}, scale {self.scale:g}"

    @property
    def is_unscaled(self) -> bool:
        return self.scale == 1

    def unscaled(self) -> Image:
        return replace(self, mean=0.0, scale=1.0)

    def is_sound(self) -> bool:
        return ImageInput(self.shape).is_sound() and self.shape[2] in CHANNELS and self.scale > 0
