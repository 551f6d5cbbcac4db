"""Conformal intervals: the training rows tell where errors are large, and the validation rows how large."""

from __future__ import annotations

import math

import numpy as np

from pgkeras.spec.profile import Intervals, Noise, thinned_errors
from pgkeras.spec.rounding import UP, rounded, tolerances
from pgkeras.spec.serialiser import damaged

MOST_POSITIONS = 128
_BINS = 16
_MOST_STEPS = 60
_LEAST_ROWS = 20
"""A step needs this many rows on each side."""
_SHRINKAGE = 0.5
_MOST_RATIO = 10
"""A row's error is capped at this multiple of its expected error, so that one outlier makes no step."""
_MOST_LOG = 50


def learn_noise(rows: np.ndarray, positions: np.ndarray, errors: np.ndarray) -> Noise:
    """Fit boosted stumps to the log of the errors' size, until the best remaining stump could be chance.

    `rows` has the inputs and then the output, and `positions` the inputs that may have steps.
    """
    noise, count, positions = Noise(), len(rows), np.r_[positions, -1]
    if count < 2 * _LEAST_ROWS or not errors.any():
        return noise
    given = rows[:, positions]
    cuts = np.array([_cuts(column) for column in given.T])  # The shape is (positions, _BINS - 1).
    bins = np.array([np.searchsorted(each, column) for each, column in zip(cuts, given.T, strict=True)])

    def sums_below(values: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(each, values, _BINS) for each in bins]).cumsum(axis=1)[:, :-1]

    below = sums_below(np.ones(count))
    variances = np.where(np.minimum(below, count - below) >= _LEAST_ROWS, below * (count - below) / count, np.inf)
    by_chance = 2 * math.log(1 + np.isfinite(variances).sum())
    ratios = errors.astype(np.float64)
    for _ in range(_MOST_STEPS):
        ratios /= ratios.mean()
        capped = np.minimum(ratios, _MOST_RATIO)
        evidence = sums_below(capped - capped.mean()) ** 2 / variances
        place, cut = np.unravel_index(evidence.argmax(), evidence.shape)
        if evidence[place, cut] <= by_chance * capped.var():
            break
        above = bins[place] > cut
        rise = round(_SHRINKAGE * math.log((capped[above].mean() + 0.01) / (capped[~above].mean() + 0.01)), 4)
        ratios[above] /= math.exp(rise)
        noise.positions.append(int(positions[place]))
        noise.thresholds.append(float(cuts[place, cut]))
        noise.rises.append(rise)
    return noise


def _cuts(column: np.ndarray) -> list[float]:
    """Return quantiles, rounded up so that the rows which tie with one stay below it."""
    marks = np.sort(column)[np.r_[np.arange(_BINS) * len(column) // _BINS, -1]].tolist()
    distinct = sorted(set(marks))
    room = dict(zip(distinct, tolerances(distinct), strict=True))
    return [rounded(mark, room[mark], UP) for mark in marks[1:-1]]


def noise_of(noise: Noise, rows: np.ndarray) -> np.ndarray:
    try:
        logs = (rows[:, noise.positions] > np.array(noise.thresholds)) @ np.array(noise.rises)
    except (IndexError, ValueError):
        raise damaged("Its intervals do not fit its features.") from None
    return np.asarray(np.exp(np.clip(logs, -_MOST_LOG, _MOST_LOG)))


def calibrated(noise: Noise, rows: np.ndarray, errors: np.ndarray, never_negative: bool) -> Intervals:
    """Calibrate the intervals on rows that played no part in the weights or in `noise`."""
    scores = np.sort(errors / noise_of(noise, rows))
    return Intervals(noise, thinned_errors(scores.tolist()), never_negative)
