"""A target that is one number."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Optional

from pgkeras.columns.spec import Bounds, Target


@dataclass
class Quantity(Target):
    """The answer is output * scale + mean."""

    KIND: ClassVar[str] = "quantity"
    DEFAULT_METRICS: ClassVar[tuple[str, ...]] = ("mae", "rmse", "r2")
    mean: float = 0.0
    scale: float = 1.0
    bounds: Optional[Bounds] = None
    """A fit's loss skips the outliers beyond these."""
    floor: Optional[float] = None
    ceiling: Optional[float] = None
    """Many rows have exactly the value `floor` or `ceiling`, at an end of the range, so no answer passes them."""
    ends: list[list[float]] = field(default_factory=list)
    """These are the values at the ends of the column's range with their rows, until `with_statistics` clears them."""

    @property
    def width(self) -> int:
        return 1

    @property
    def details(self) -> str:
        ends = [
            f", {words} {end:.6g}"
            for words, end in (("at least", self.floor), ("at most", self.ceiling))
            if end is not None
        ]
        return f"mean {self.mean:.6g}, scale {self.scale:.6g}{''.join(ends)}"

    @property
    def interval_scale(self) -> float:
        return self.scale

    @property
    def limits(self) -> Bounds:
        return Bounds(
            -math.inf if self.floor is None else self.floor, math.inf if self.ceiling is None else self.ceiling
        )

    @property
    def variation(self) -> float:
        return self.scale / self.mean if self.mean > 0 else 0

    def keeping_outliers(self) -> Quantity:
        return replace(self, bounds=None, ends=[])

    @property
    def moments(self) -> list[tuple[float, float]]:
        return [(self.mean, self.scale)]

    def with_moments(self, moments: Sequence[tuple[float, float]]) -> Quantity:
        ((mean, scale),) = moments
        return replace(self, mean=mean, scale=scale)

    def is_sound(self) -> bool:
        return self.scale > 0 and self.limits.low <= self.limits.high
