"""An array that the default network reads as an image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from pgkeras.columns.array.spec import Array
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.images import ImageInput, Images


@dataclass
class Pixels(Array):
    """The array has a height and a width, and may have channels before or after them."""

    KIND: ClassVar[str] = "pixels"
    HAS_PIXELS: ClassVar[bool] = True
    channels_first: bool = False
    flips: bool = False
    shifts: bool = False

    @property
    def image_shape(self) -> list[int]:
        """Return the height, the width and the number of channels."""
        return [*self.shape[1:], self.shape[0]] if self.channels_first else [*self.shape, 1][:3]

    @property
    def inputs(self) -> list[InputGroup]:
        return [Images([ImageInput(self.image_shape, self.flips, self.shifts)])]

    def is_sound(self) -> bool:
        return super().is_sound() and 2 + self.channels_first <= len(self.shape) <= 3
