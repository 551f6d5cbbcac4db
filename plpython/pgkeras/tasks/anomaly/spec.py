"""The anomaly score, which takes the place of a target."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from pgkeras.columns.spec import Target
from pgkeras.errors import WRONG_OBJECT_TYPE, PgKerasError

ANOMALY = "anomaly"
NAMES = (ANOMALY,)
FUNCTION = "madlib_fit"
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

    def require_truths(self, model: object) -> None:
        message = f"{model} finds anomalies, so it has no target to be evaluated against"
        raise PgKerasError(WRONG_OBJECT_TYPE, message, hint="Use madlib_score, madlib_explain or madlib_drift.")

    def scaled_to(self, median: float, high: float) -> Anomaly:
        """Return this target calibrated to the median and the 99th percentile of the training rows' outputs."""
        spread = max(high - median, 0.01) / math.log(1 / _MEDIAN_SCORE - 1)
        return replace(self, centre=max(high, median + 0.01), spread=spread)

    def is_sound(self) -> bool:
        return self.spread > 0 and 1 <= self.copies <= MOST_COPIES
