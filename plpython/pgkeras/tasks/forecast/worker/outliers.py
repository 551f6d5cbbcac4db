"""Values so far from all the others of their series that they would swamp its level, its seasons and its scale."""

from __future__ import annotations

import numpy as np

_VALUES_PER_OUTLIER = 24
_MOST_OUTLIERS = 3
"""At either end. More are a habit of the series."""
_RANGES = 20
_LEAST_RANGE = 0.05
"""As a share of the level."""


@np.errstate(over="ignore", invalid="ignore")
def clipped(past: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With each outlier moved to the edge of the others, and which those were.

    A series whose last value is an outlier is left as it is, since it may have reached a new level.
    """
    ordered, counts = np.sort(past, axis=1), (~np.isnan(past)).sum(axis=1, keepdims=True)
    spared = np.minimum(counts // _VALUES_PER_OUTLIER, _MOST_OUTLIERS)
    low, high = (np.take_along_axis(ordered, places, axis=1) for places in (spared, counts - 1 - spared))
    reach = _RANGES * np.maximum(high - low, _LEAST_RANGE * np.abs(high))
    is_outlier = ((past > high + reach) | (past < low - reach)) & (reach > 0)
    is_outlier &= ~is_outlier[:, -1:]
    return np.where(is_outlier, np.clip(past, low, high), past), is_outlier
