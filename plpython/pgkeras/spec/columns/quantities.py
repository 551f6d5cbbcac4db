"""A target that is an array of numbers, each in units of its own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from pgkeras.spec.columns.base import Target


@dataclass
class Quantities(Target):
    """Element i of the answer is output[i] * scales[i] + means[i]."""

    KIND: ClassVar[str] = "quantities"
    IS_ARRAY: ClassVar[bool] = True
    OWN_METRICS: ClassVar[tuple[str, ...]] = ("mae", "rmse", "r2")
    means: list[float]
    scales: list[float]

    @property
    def width(self) -> int:
        return len(self.means)

    @property
    def details(self) -> str:
        return "a mean and a scale for each element"

    def is_sound(self) -> bool:
        return len(self.scales) == self.width > 0 and min(self.scales) > 0
