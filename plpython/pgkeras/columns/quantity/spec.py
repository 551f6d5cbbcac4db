"""A target that is one number."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Optional

from pgkeras.columns.spec import Bounds, Target


@dataclass
class Quantity(Target):
    """The answer is output * scale + mean."""

    KIND: ClassVar[str] = "quantity"
    OWN_METRICS: ClassVar[tuple[str, ...]] = ("mae", "rmse", "r2")
    mean: float = 0.0
    scale: float = 1.0
    bounds: Optional[Bounds] = None
    """A fit skips the rows outside these as outliers. Before `with_statistics`, they are the column's range."""

    @property
    def width(self) -> int:
        return 1

    @property
    def details(self) -> str:
        return f"mean {self.mean:.6g}, scale {self.scale:.6g}"

    @property
    def interval_scale(self) -> float:
        return self.scale

    @property
    def variation(self) -> float:
        return self.scale / self.mean if self.mean > 0 else 0

    def keeping_outliers(self) -> Quantity:
        return replace(self, bounds=None)

    def is_sound(self) -> bool:
        return self.scale > 0
