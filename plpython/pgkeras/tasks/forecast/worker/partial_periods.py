"""Finding a last value that covers only a part of its period, as today's does when orders are summed in the morning."""

from __future__ import annotations

import numpy as np

from pgkeras.tasks.forecast.worker.panel import last_known, mean_known, median_known, ratio, shifted
from pgkeras.tasks.forecast.worker.smoothing import DEVIATION_PER_ERROR, LENGTH

_CYCLES, _RECENT_STEPS = 3, 7
_LEAST_CHANGES = 8
_MOST_SHARE, _LEAST_DEVIATIONS = 0.8, 3
_MOST_AUTOCORRELATION = -0.2
"""Successive changes have an autocorrelation of -0.5 in noise around a level, and of 0 where every change lasts."""


def ends_low(values: np.ndarray, period: int) -> np.ndarray:
    """Mark the series whose last value alone lies far under a steady run, and whose earlier changes did not last."""
    values = values[:, -(LENGTH + _CYCLES * period) :]
    if period > 1:
        usual = median_known(np.stack([shifted(values, period * (1 + each)) for each in range(_CYCLES)], axis=2))
        values = ratio(values, usual, np.nan)
    earlier, last = values[:, -LENGTH:-1], values[:, -1]
    level, latest = median_known(earlier[:, -_RECENT_STEPS:]), last_known(earlier)
    changes = earlier - shifted(latest, 1)
    changes -= mean_known(changes)[:, None]
    noise = DEVIATION_PER_ERROR * mean_known(np.abs(changes)) / np.sqrt(2)
    autocorrelation = ratio(mean_known(changes * shifted(last_known(changes), 1)), mean_known(changes**2))
    return np.asarray(
        ((~np.isnan(changes)).sum(axis=1) >= _LEAST_CHANGES)
        & (last < np.minimum(_MOST_SHARE * level, level - _LEAST_DEVIATIONS * noise))
        & (latest[:, -1] > (level + last) / 2)
        & ((autocorrelation < _MOST_AUTOCORRELATION) | (noise < 1e-9 * level))
    )
