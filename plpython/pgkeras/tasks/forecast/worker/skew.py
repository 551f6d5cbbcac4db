"""How far the mean of a series' values lies above their median, as it does when large values are rare."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pgkeras.tasks.forecast.worker.panel import mean_known, median_known, ratio

_WINDOW = 11
_VARIANCE_OF_CHANCE = 1.5
"""A skew is proven as far as its square exceeds this many variances of one value, divided by their number."""


class Skew(NamedTuple):
    """The mean less the median. Both arrays have the shape (series, 1)."""

    measured: np.ndarray
    """This estimate is noisy, but its errors cancel in a sum over many series."""
    proven: np.ndarray
    """This one is shrunk towards zero by the part that chance could explain."""


def skew_of(history: np.ndarray) -> Skew:
    """Measure the mean departure from a moving median, which follows any trend. `history` has no seasons."""
    medians = median_known(sliding_window_view(history, _WINDOW, axis=1))
    departures = history[:, _WINDOW // 2 : -(_WINDOW // 2)] - medians
    count = (~np.isnan(departures)).sum(axis=1)
    measured = mean_known(departures) * (count >= _WINDOW)
    chance = _VARIANCE_OF_CHANCE * ratio(mean_known((departures - measured[:, None]) ** 2), count)
    return Skew(measured[:, None], (measured * np.maximum(1 - ratio(chance, measured**2), 0))[:, None])
