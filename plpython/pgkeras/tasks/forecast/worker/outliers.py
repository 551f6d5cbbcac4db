"""Values so far from all the others of their series that they would swamp its level, its seasons and its scale."""

from __future__ import annotations

import numpy as np

from pgkeras.tasks.forecast.worker.panel import shifted

_VALUES_PER_OUTLIER = 24
_MOST_OUTLIERS = 3
"""A series has at most this many outliers at either extreme. Any more are a part of its pattern."""
_RANGES = 20
_LEAST_RANGE = 0.05
"""The range of the other values counts as at least this share of their level."""
_MONTHS = 12


@np.errstate(over="ignore", invalid="ignore")
def clipped(past: np.ndarray, year: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the values with each outlier moved to the edge of the others, and a mark for each outlier.

    A series whose last value is an outlier is left as it is, since it may have reached a new level. A peak that has
    another `year` steps away, give or take one, is a yearly event and no outlier.
    """
    ordered, counts = np.sort(past, axis=1), (~np.isnan(past)).sum(axis=1, keepdims=True)
    spared = np.minimum(counts // _VALUES_PER_OUTLIER, _MOST_OUTLIERS)
    low, high = (np.take_along_axis(ordered, places, axis=1) for places in (spared, counts - 1 - spared))
    reach = _RANGES * np.maximum(high - low, _LEAST_RANGE * np.abs(high))
    is_outlier = ((past > high + reach) | (past < low - reach)) & (reach > 0)
    is_outlier &= ~is_outlier[:, -1:]
    if year and is_outlier.any():
        is_peak = (past > high + reach / 4) | (past < low - reach / 4)
        lags = [year] if year <= _MONTHS else [year - 1, year, year + 1]
        is_outlier &= ~np.any([shifted(is_peak, sign * lag, False) for lag in lags for sign in (1, -1)], axis=0)
    return np.where(is_outlier, np.clip(past, low, high), past), is_outlier
