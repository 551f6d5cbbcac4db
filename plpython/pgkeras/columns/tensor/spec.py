"""A target that is an array of numbers in one unit, such as an image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from pgkeras.columns.spec import Target


@dataclass
class Tensor(Target):
    """Each element of the answer is output * scale + mean."""

    KIND: ClassVar[str] = "tensor"
    IS_ARRAY: ClassVar[bool] = True
    shape: list[int]
    mean: float = 0.0
    scale: float = 1.0
    is_fraction: bool = False
    """This says whether the training values lay between 0 and 1, so that a cross-entropy suits them."""

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def row_shape(self) -> list[int]:
        return self.shape

    @property
    def shown_type(self) -> str:
        return "array"

    @property
    def details(self) -> str:
        return f"mean {self.mean:.6g}, scale {self.scale:.6g}"

    @property
    def moments(self) -> list[tuple[float, float]]:
        return [(self.mean, self.scale)]

    def with_moments(self, moments: Sequence[tuple[float, float]]) -> Tensor:
        ((mean, scale),) = moments
        return replace(self, mean=mean, scale=scale)

    def is_sound(self) -> bool:
        return min(self.shape, default=0) >= 1 and self.scale > 0

    def suits(self, shape: Sequence[int | None]) -> bool:
        """Return whether an output of this shape fits. It may be flat, and axes of length 1 do not count."""
        given, expected = ([size for size in each if size != 1] for each in (shape, self.shape))
        return given in (expected, [self.width])
