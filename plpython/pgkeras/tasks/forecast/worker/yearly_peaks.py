"""Peaks and dips that come on the same date in every year, such as a florist's 14 February."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgkeras.tasks.forecast.worker.panel import median_known, ratio, shifted

_WEEKS_AROUND = (-3, -2, -1, 1, 2, 3)
_DATES = 12 * 31
_LEAST_DEVIATIONS = 4
_DEVIATION_PER_MEDIAN = 1.48
_LEAST_NOISE = 0.005
_MOST_FALSE_PEAKS = 0.02
"""Chance alone may give a series this many peaks on average."""
_YEARS_PER_MISS = 4
_YEARLY_DECAY = 0.7


class Peaks(NamedTuple):
    excess: np.ndarray
    """This is what the peaks added to each step so far."""
    factors: np.ndarray
    amounts: np.ndarray
    """A step ahead is its usual value times the factor, plus the amount."""


def found(values: np.ndarray, dates: np.ndarray, week: int) -> Peaks:
    """Find the yearly peaks.

    `dates` has a datetime64 day for each step so far and ahead, and a `week` has so many steps.
    """
    end, months = values.shape[1], dates.astype("M8[M]")
    keys = months.astype(np.int64) % 12 * 31 + (dates - months).astype(np.int64)
    usual = median_known(np.stack([shifted(values, week * weeks) for weeks in _WEEKS_AROUND], axis=2))
    departures = values - usual
    # Noise grows with the level, so a series that has grown is tested on its relative departures.
    levels = np.abs(usual) + median_known(np.abs(values))[:, None] / 4
    scores = departures / np.where(levels > 0, levels, 1)
    noise = np.maximum(_DEVIATION_PER_MEDIAN * median_known(np.abs(scores)), _LEAST_NOISE)

    peaks = Peaks(np.zeros_like(values), np.ones(keys[:, end:].shape), np.zeros(keys[:, end:].shape))
    for row in range(len(values)):
        for key in _recurring(scores[row] / noise[row], keys[row, :end]):
            steps = np.flatnonzero((keys[row, :end] == key) & ~np.isnan(departures[row]))
            weights, is_ahead = _YEARLY_DECAY ** np.arange(len(steps))[::-1], keys[row, end:] == key
            peaks.excess[row, steps] = departures[row, steps]
            if (usual[row, steps] > levels[row, steps] / 2).all():
                peaks.factors[row, is_ahead] = weights @ values[row, steps] / (weights @ usual[row, steps])
            else:
                peaks.amounts[row, is_ahead] = np.average(departures[row, steps], weights=weights)
    return peaks


def _recurring(scores: np.ndarray, keys: np.ndarray) -> list[int]:
    """Return the dates on which a series has stood out in almost every year, too often for chance."""
    known = ~np.isnan(scores)
    years = np.bincount(keys[known], minlength=_DATES)
    dates = []
    for signed in scores, -scores:
        is_hit = signed > _LEAST_DEVIATIONS
        hits = np.bincount(keys[is_hit], minlength=_DATES)
        is_candidate = (hits >= 2) & (years - hits <= years // _YEARS_PER_MISS)
        others = signed[known & ~is_candidate[keys]]
        for key in np.flatnonzero(is_candidate):
            least = signed[is_hit & (keys == key)].min()
            chance = ratio(np.array((others > least / 2).sum() + 1.0), np.array(len(others)), 1)
            if _DATES * years[key] ** float(years[key] - hits[key]) * chance ** hits[key] < _MOST_FALSE_PEAKS:
                dates.append(int(key))
    return dates
