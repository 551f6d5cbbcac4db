"""A series of under three cycles is too short for seasonal indices, so its forecast mostly repeats its last cycle."""

from __future__ import annotations

import numpy as np

from pgkeras.tasks.forecast.worker.panel import mean_known, or_zero, ratio
from pgkeras.tasks.forecast.worker.smoothing import DEVIATION_PER_ERROR, line
from pgkeras.tasks.forecast.worker.windows import Windows

_CYCLES = 3
_SHARPNESS = 4
_MOST_CROOKED = 0.15
"""One cycle that rises or falls looks much like a trend, so it counts as a trend only if it is nearly straight."""


def repetition(windows: Windows, season: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight of the seasonal naive forecast and its standard deviation, in the shape (series, 1).

    The weight is high if that forecast has erred less than a straight line through the series does.
    """
    lengths, end = windows.panel.lengths, windows.panel.end
    values = windows.plain[:, -min(_CYCLES * season, end) :]
    slope, _ = line(values, ~np.isnan(values))
    level = values - slope[:, None] * np.arange(values.shape[1])
    line_error, flat_error = (mean_known(np.abs(each - mean_known(each)[:, None])) for each in (level, values))

    errors = np.abs(values[:, season:] - values[:, :-season])
    # A prior of one error helps a series with few real ones. It favours the season, unless the line explains the
    # values.
    straightness = np.maximum(1 - ratio(line_error, flat_error) / _MOST_CROOKED, 0)
    imagined = line_error / 2 + np.abs(slope) * season * straightness
    naive_error = (or_zero(errors).sum(axis=1) + imagined) / ((~np.isnan(errors)).sum(axis=1) + 1)
    merit = ratio(line_error**_SHARPNESS, line_error**_SHARPNESS + naive_error**_SHARPNESS)
    shortness = np.clip(_CYCLES - lengths / season, 0, 1) * (lengths >= season)
    return (shortness * merit)[:, None], DEVIATION_PER_ERROR * naive_error[:, None]
