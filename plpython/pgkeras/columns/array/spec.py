"""An array of numbers of one shape, as one input for each element."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Optional

from pgkeras.columns.spec import Feature
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.values import Values


@dataclass
class Channels:
    """A mean and a scale for each position along one axis."""

    axis: int
    means: list[float]
    scales: list[float]


@dataclass
class Array(Feature):
    """An array whose inputs are (value - mean) * (1 / scale) for every element, in float32."""

    KIND: ClassVar[str] = "array"
    IS_ARRAY: ClassVar[bool] = True
    shape: list[int]
    mean: float = 0.0
    scale: float = 1.0
    channels: Optional[Channels] = None
    """If set, these replace the single mean and scale."""
    raw: bool = False
    """A raw array keeps the mean 0 and the scale 1."""

    @property
    def inputs(self) -> list[InputGroup]:
        return [Values(math.prod(self.shape))]

    @property
    def row_shape(self) -> list[int]:
        return self.shape

    @property
    def details(self) -> str:
        if self.channels:
            count, axis = len(self.channels.means), self.channels.axis + 1
            return f"a mean and a scale for each of the {count} channels on axis {axis}"
        return "unscaled" if self.raw else f"mean {self.mean:.6g}, scale {self.scale:.6g}"

    @property
    def divisor(self) -> float | None:
        return None if self.mean or self.channels else self.scale

    @property
    def is_unscaled(self) -> bool:
        return self.raw

    def unscaled(self) -> Array:
        return replace(self, raw=True)

    def is_sound(self) -> bool:
        if min(self.shape, default=0) < 1 or self.scale <= 0:
            return False
        channels = self.channels
        return channels is None or (
            0 <= channels.axis < len(self.shape)
            and len(channels.means) == len(channels.scales) == self.shape[channels.axis]
            and min(channels.scales) > 0
        )
