"""A target that is an array of numbers, each in units of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from pgkeras.columns.spec import Target


@dataclass
class Quantities(Target):
    """Element i of the answer is output[i] * scales[i] + means[i]."""

    KIND: ClassVar[str] = "quantities"
    IS_ARRAY: ClassVar[bool] = True
    DEFAULT_METRICS: ClassVar[tuple[str, ...]] = ("mae", "rmse", "r2")
    means: list[float]
    scales: list[float]
    packed_as_real: bool = False
    """A fit on a real[] column packs float32. A stored model reads float64, since it may meet any type of array."""

    @property
    def width(self) -> int:
        return len(self.means)

    @property
    def row_bytes(self) -> int:
        return super().row_bytes if self.packed_as_real else 12 * self.width

    @property
    def details(self) -> str:
        return "a mean and a scale for each element"

    def as_stored(self) -> Quantities:
        return replace(self, packed_as_real=False)

    @property
    def moments(self) -> list[tuple[float, float]]:
        return [*zip(self.means, self.scales)]

    def with_moments(self, moments: Sequence[tuple[float, float]]) -> Quantities:
        return replace(self, means=[mean for mean, _ in moments], scales=[scale for _, scale in moments])

    def is_sound(self) -> bool:
        return len(self.scales) == self.width > 0 and min(self.scales) > 0
