"""The expected value of intermittent series, such as the sales of an item that sells on few days.

One sale says little about the next, so the rate is a mean of slow exponential smoothers. It is multiplied by the
probability that the item still sells, which falls as the time since its last sale grows.
"""

from __future__ import annotations

import numpy as np

from pgkeras.tasks.forecast.worker.panel import mean_known, or_zero, ratio, softmax, total

LENGTH = 730
"""The method reads at most this many steps."""

_LEAST_ZEROS = 1 / 4
_RECENT_STEPS = 14
_MOST_AUTOCORRELATION = 0.5
_RATES = np.array([0.002, 0.008, 0.02, 0.06])[:, None]
_EVIDENCE_DECAY = 0.98
_TEMPERING = 0.15
"""The smoother that best predicts the next step reacts too fast for a total, so its likelihood counts for little."""
_LEAST_SHARE = 0.03
"""A smoother is scored as if it expected this much more, as a share of the mean, so that no sale is impossible."""
_PRIOR_OF_STOPPING = 0.02
_MOST_TRUSTED_SALES = 4
"""A rate of sale drifts, so it is never known better than from this many sales."""
_PRIOR_STEPS = 5
_RECORD_PAUSE = 1.5


def is_intermittent(values: np.ndarray) -> np.ndarray:
    """Return which series have many scattered zeros. Long runs of zeros and of sales suit the usual smoothers."""
    sold = np.where(np.isnan(values), np.nan, values > 0)
    share = mean_known(sold)
    centred = sold - share[:, None]
    autocorrelation = ratio(mean_known(centred[:, 1:] * centred[:, :-1]), share * (1 - share))
    has_recent_zero = ~(mean_known(sold[:, -_RECENT_STEPS:]) == 1)
    return (share > 0) & (share <= 1 - _LEAST_ZEROS) & has_recent_zero & (autocorrelation < _MOST_AUTOCORRELATION)


def rate(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return each series' expected value at a step whose seasonal factor is 1."""
    has_begun = np.logical_or.accumulate(values > 0, axis=1)
    is_counted = has_begun & ~np.isnan(values)
    values, exposures = np.where(is_counted, values, 0), factors * is_counted
    # Counting starts at the first sale, which would overstate the rate if that sale counted in full.
    values[np.arange(len(values)), has_begun.argmax(axis=1)] /= 1 + (values > 0).sum(axis=1)
    least = _LEAST_SHARE * np.abs(values).sum(axis=1) / np.maximum(exposures.sum(axis=1), 1) + 1e-30
    sums, weights, likelihoods = np.zeros((3, len(_RATES), len(values)))
    for value, exposure in zip(values.T, exposures.T, strict=True):
        expected = np.maximum(sums, 0) / (weights + 1e-9) + least
        likelihoods = _EVIDENCE_DECAY * likelihoods + value * np.log(expected) - exposure * expected
        sums, weights = (1 - _RATES) * sums + value, (1 - _RATES) * weights + exposure
    # Dividing by the typical sale turns Poisson's likelihood into one that does not depend on the unit.
    typical_sale = ratio((values**2).sum(axis=1), np.abs(values).sum(axis=1))
    return total(softmax(_TEMPERING * ratio(likelihoods, typical_sale)) * ratio(sums, weights))


def survival(values: np.ndarray) -> np.ndarray:
    """Return the probability that each series still sells, given the zeros that it ends with."""
    sold, known = values > 0, ~np.isnan(values)
    sales, has_begun = sold.sum(axis=1), np.logical_or.accumulate(sold, axis=1)
    idle = (known & (np.cumsum(sold, axis=1) == sales[:, None]) & ~sold).sum(axis=1)
    active = np.maximum((known & has_begun).sum(axis=1) - idle, 1)
    trusted = np.clip(sales, 1, _MOST_TRUSTED_SALES)
    missed_sales = -np.log1p(-sales / (active + _PRIOR_STEPS)) * idle
    odds = _PRIOR_OF_STOPPING * idle / (active + idle) * (1 + missed_sales / trusted) ** trusted
    return np.asarray(1 / (1 + odds))


def has_record_pause(values: np.ndarray) -> np.ndarray:
    """Mark the series that end with a run of zeros far longer than any from which they have come back."""
    sold = values > 0
    zeros = np.cumsum((values == 0) & np.logical_or.accumulate(sold, axis=1), axis=1)
    runs = zeros - np.maximum.accumulate(zeros * sold, axis=1)
    return np.asarray(runs[:, -1] > _RECORD_PAUSE * (runs[:, :-1] * sold[:, 1:]).max(axis=1))


def mean_sale(values: np.ndarray) -> np.ndarray:
    """Return each series' mean over the steps that are above zero."""
    return ratio(or_zero(values).sum(axis=1), (values > 0).sum(axis=1))
