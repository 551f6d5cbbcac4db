"""A forecast that needs no training: the mean of the Theta method and of a bank of exponential smoothers.

Every smoother of the bank runs over every series at once, and is weighted by how well it predicted each next value.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from pgkeras.tasks.forecast.worker.panel import mean_known, or_zero, ratio, row_products, softmax, total

LENGTH = 120
"""The method reads at most this many steps."""
DEVIATION_PER_ERROR = 1.25
"""A normal error's standard deviation is this many times its mean size."""

_LEVEL_RATES = (0.03, 0.1, 0.2, 0.35, 0.55, 0.8, 1.0)
_TRENDS = ((0.0, 0.0), (0.0, 1.0), (0.1, 0.97), (0.3, 0.88))
"""Each pair has the rate at which a trend adapts, and its damping factor."""
_ALPHA, _BETA, _PHI = np.array([(a, *trend) for trend, a in itertools.product(_TRENDS, _LEVEL_RATES)]).T[:, :, None]
_PARAMETERS = 1.5 * (_PHI > 0) + 0.5 * (_BETA > 0)
_FLAT = slice(len(_LEVEL_RATES))
_LAGS = (1 - (1 - _ALPHA[_FLAT]) ** np.arange(LENGTH + 1)) / _ALPHA[_FLAT]
"""A smoother with no trend lags this many steps behind a trending series, by the number of values so far."""
_FIRST_VALUES = 6
_SLOW_RATE = 0.1
_FADING = 0.97
"""An error's weight in an interval decays by this factor at each step, so that an old shock does not keep it wide."""
_TREND_DOUBT = 0.7
"""A trend may stop or double, which the errors of single steps do not show. This share of it counts as an error."""


class Smoothed(NamedTuple):
    values: np.ndarray
    deviations: np.ndarray
    """This is the standard deviation of the error. Both arrays have the shape (series, steps)."""


def smoothed(history: np.ndarray, steps: int, is_sparse: np.ndarray) -> Smoothed:
    """Forecast from `history`, which has no seasons and may have gaps.

    A series that `is_sparse` uses only slow smoothers.
    """
    centre = mean_known(history)[:, None]
    history = history - centre  # This keeps a constant series exactly constant.
    known = ~np.isnan(history)
    count = known.sum(axis=1)
    slope, first_level = line(history, known)
    level, trend, squares, recent_error = _run(history, known, first_level, slope)

    variance = squares / np.maximum(count - 1, 1)
    fit = -count / 2 * np.log(variance + 1e-28)
    # The likelihood is tempered, since the best smoother for the next step is often not the best for the tenth.
    evidence = (fit - _PARAMETERS * count / np.maximum(count - 4, 0.5)) / 2
    evidence[((_ALPHA > _SLOW_RATE) | (_PHI > 0)) & is_sparse] = -np.inf
    weights, flat_weights = softmax(evidence), softmax(evidence[_FLAT])

    ahead = np.arange(1, steps + 1)
    lasting = np.cumsum(_PHI**ahead, axis=1)
    bank = total(weights * level)[:, None] + row_products((weights * trend).T, lasting)
    lag = total(flat_weights * _LAGS[:, count])
    theta = total(flat_weights * level[_FLAT])[:, None] + slope[:, None] / 2 * (ahead - 1 + lag[:, None])

    carried = (_ALPHA * (1 + _BETA * lasting)) ** 2
    growth = 1 + np.cumsum(carried, axis=1) - carried
    recent_variance = (DEVIATION_PER_ERROR * recent_error) ** 2 * count / np.maximum(count - 1, 1)
    deviations = np.sqrt(
        row_products((weights * recent_variance).T, growth) * (1 + ahead / np.maximum(count, 1)[:, None])
    )
    # Theta halves a trend, which is wrong for one that is beyond doubt.
    doubt = 1 - np.clip(total(weights[len(_LEVEL_RATES) :]) * 10 - 9, 0, 1)[:, None] / 2
    inexactness = np.minimum(100 * ratio(squares.min(axis=0), squares[_FLAT].min(axis=0), 1), 1)[:, None]
    deviations = np.hypot(deviations, _TREND_DOUBT * inexactness * slope[:, None] * ahead)
    return Smoothed(centre + bank + (theta - bank) * (doubt * inexactness) / 2, deviations)


def line(history: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the slope of the line through the values, and the initial level that the first few values suggest."""
    times = np.where(known, np.arange(history.shape[1]), np.nan)
    centred = or_zero(times - mean_known(times)[:, None])
    slope = ratio((centred * or_zero(history - mean_known(history)[:, None])).sum(axis=1), (centred**2).sum(axis=1))
    slope *= known.sum(axis=1) > 2
    early = np.where(np.cumsum(known, axis=1) <= _FIRST_VALUES, history, np.nan)
    return slope, mean_known(early - slope[:, None] * (times - known.argmax(axis=1)[:, None]))


def _run(
    history: np.ndarray, known: np.ndarray, first_level: np.ndarray, slope: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each smoother's last level and trend, its sum of squared errors, and the mean size of its recent errors.

    All have the shape (smoothers, series).
    """
    level, trend = np.tile(first_level, (len(_ALPHA), 1)), slope * (_PHI > 0)
    squares, sizes = np.zeros_like(level), np.zeros_like(level)
    recency = known * _FADING ** np.arange(history.shape[1])[::-1]
    begun = np.cumsum(known, axis=1) > 0
    values, trend_rate = or_zero(history), _ALPHA * _BETA
    for step in range(int(begun.any(axis=0).argmax()), history.shape[1]):
        if step:
            moves = begun[:, step - 1]
            level += trend * (_PHI * moves)
            trend *= np.where(moves, np.where(_BETA > 0, _PHI, 1), 1)
        error = (values[:, step] - level) * known[:, step]
        squares += error**2
        sizes += np.abs(error) * recency[:, step]
        level += _ALPHA * error
        trend += trend_rate * error
    return level, trend, squares, ratio(sizes, recency.sum(axis=1))
