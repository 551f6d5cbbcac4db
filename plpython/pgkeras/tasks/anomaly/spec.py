"""The anomaly score, which takes the place of a target."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from pgkeras.columns.spec import Target

ANOMALY = "anomaly"
MOST_COPIES = 64

_MEDIAN_SCORE = 0.05


@dataclass
class Anomaly(Target):
    """The score is sigmoid((output - centre) / spread)."""

    KIND: ClassVar[str] = "anomaly"
    TASK: ClassVar[str] = ANOMALY
    centre: float = 0.0
    spread: float = 1.0
    copies: int = 1
    """Training makes this many examples from each row."""

    @property
    def width(self) -> int:
        return 1

    @property
    def details(self) -> str:
        return f"half of the training rows score under {_MEDIAN_SCORE}, and one in a hundred over 0.5"

    @property
    def examples_per_row(self) -> int:
        return self.copies

    def scaled_to(self, median: float, high: float) -> Anomaly:
        spread = max(high - median, 0.01) / math.log(1 / _MEDIAN_SCORE - 1)
        return replace(self, centre=max(high, median + 0.01), spread=spread)

    def is_sound(self) -> bool:
        return self.spread > 0 and 1 <= self.copies <= MOST_COPIES
