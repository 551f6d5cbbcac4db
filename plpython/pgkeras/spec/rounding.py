"""Rounding the statistics that a model stores, since a minimum, a maximum or a quantile is the value of a real row.

Each is rounded to a power of ten that is small beside the distances that matter, so it serves as the exact value did.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

UP, DOWN, NEAREST = ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN
FEW_ROWS = 5
"""Even a mean reveals too much about a group of fewer rows than this."""


def rounded(value: float, tolerance: float, direction: str = NEAREST) -> float:
    """Round to a multiple of the greatest power of ten that is within the tolerance."""
    if not math.isfinite(value) or not tolerance > 0:
        return float(value)
    exponent = Decimal(str(min(tolerance, sys.float_info.max))).adjusted()
    result = float(Decimal(str(value)).scaleb(-exponent).to_integral_value(direction).scaleb(exponent))
    return min(max(result, -sys.float_info.max), sys.float_info.max) + 0.0  # Adding zero turns -0.0 into 0.0.


def two_digits(value: float, direction: str = NEAREST) -> float:
    return rounded(value, abs(value) / 10, direction)


def tolerances(rising: Sequence[float]) -> list[float]:
    """Return half of the distance from each distinct value to its nearer neighbour. A lone value keeps two digits."""
    if len(rising) == 1:
        return [abs(rising[0]) / 10]
    halves = [math.inf, *(after / 2 - before / 2 for before, after in zip(rising, rising[1:])), math.inf]
    return list(map(min, halves, halves[1:]))


def rounded_edges(rising: Sequence[float]) -> list[float]:
    """Round the edges of some bins. The two ends move outwards, so the bins still hold every value."""
    directions = [DOWN, *[NEAREST] * (len(rising) - 2), UP]
    return sorted(set(map(rounded, rising, tolerances(rising), directions)))


def rounded_range(low: float, high: float) -> tuple[float, float]:
    """Move each end outwards by at most a tenth of the range."""
    tolerance = high / 10 - low / 10 or abs(high) / 10
    return rounded(low, tolerance, DOWN), rounded(high, tolerance, UP)
