"""Recent level shifts. The values before a shift are moved to the new level, so that every method starts from there.

A shift either adds an amount or multiplies by a factor, and the two give different seasonal patterns afterwards. The
result is a mean of both, weighted by how well each explains the values since the shift.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgkeras.tasks.forecast.worker.panel import mean_known, or_zero, ratio, shifted
from pgkeras.tasks.forecast.worker.seasons import SMOOTHED_RATIO

_WINDOWS = ((9, 63), (4, 28))
"""A shift is sought in two windows, each of some cycles and at least some steps. The second may find a later shift."""
_LEAST_BEFORE, _LEAST_CYCLES_BEFORE = 12, 1.75
_LEAST_AFTER, _LEAST_AFTER_A_STOP = 2, 4
_LEAST_SIZE, _LEAST_EVIDENCE = 3, 9
"""A shift must be this many standard deviations of one earlier value, and of a mean of the values since."""
_MOST_CLOSED_SHARE = 0.6
_LEAST_BURST = 15
"""An intermittent series must have gained this many times its largest earlier value since a shift."""
_MOST_UNEVENNESS, _MOST_GRADUAL = 0.3, 0.3
"""These shares of a shift's size limit the errors after it, and the part of it that did not come at once."""
_DEGREES_OF_FREEDOM = 4
_EXCURSION_STEPS = (14, 42)
_LEAST_NOISE = 1e-7


class Shift(NamedTuple):
    """A level shift. Each array has a value for each series."""

    age: np.ndarray
    """This is the number of steps since the shift, which is 0 if there was none."""
    factor: np.ndarray
    amount: np.ndarray

    def applied(self, values: np.ndarray) -> np.ndarray:
        is_before = np.arange(values.shape[1])[::-1] >= np.where(self.age > 0, self.age, np.inf)[:, None]
        return np.where(is_before, values * self.factor[:, None] + self.amount[:, None], values)


def rebased(past: np.ndarray, plain: np.ndarray, seasons: Sequence[int]) -> np.ndarray:
    """Return `past` at its latest level. Shifts are sought in `plain`, which lacks the effects of known features."""
    period = cycle_of(seasons, past.shape[1])
    is_unsigned = np.all(~(past < 0), axis=1)
    for cycles, steps in _WINDOWS:
        shift = _latest_shift(plain, period, max(cycles, -(-steps // period)), is_unsigned)
        if shift.age.any():
            past, plain = shift.applied(past), shift.applied(plain)
    return np.where(is_unsigned[:, None], np.maximum(past, 0), past)


def cycle_of(seasons: Sequence[int], steps: int) -> int:
    """Return the longest season whose cycles can be compared step by step."""
    usable = [each for each in seasons if each < SMOOTHED_RATIO * seasons[0] and 3 * each <= steps]
    return max(usable or seasons[:1] or [1])


def _latest_shift(history: np.ndarray, period: int, cycles: int, is_unsigned: np.ndarray) -> Shift:
    values = history[:, -cycles * period :]
    values = np.pad(values, [(0, 0), (cycles * period - values.shape[1], 0)], constant_values=np.nan)
    known = ~np.isnan(values)
    baseline, _ = _baseline(values, period, _best_split(values, period))
    is_after = _refined_split(values, baseline)
    baseline, noise = _baseline(values, period, is_after)

    is_used = is_after & known & ~np.isnan(baseline)
    count = is_used.sum(axis=1)
    actual, usual = np.where(is_used, values, 0), np.where(is_used, baseline, 0)
    amount = ratio((actual - usual).sum(axis=1), count)
    factor = np.maximum(ratio((actual * usual).sum(axis=1), (usual**2).sum(axis=1), 1), 0)
    share = _multiplicative_share(actual, usual, is_used, factor, amount, noise)
    # Only a factor keeps closed days at zero, and only a factor lowers a series without making it negative.
    lowest, highest = np.fmin.reduce(baseline, axis=1), np.fmax.reduce(baseline, axis=1)
    needs_factor = (lowest + amount < 0) | ((lowest < noise) & (highest > 10 * noise))
    share = np.where(is_unsigned & (highest > noise), np.maximum(share, needs_factor), 0)
    factor, amount = 1 + share * (factor - 1), (1 - share) * amount

    change = (usual * (factor[:, None] - 1) + amount[:, None]) * is_used
    size = np.sqrt(ratio((change**2).sum(axis=1), count))
    errors = actual - usual - change
    # An intermittent series often has a few sales in a row, and its many zeros make its noise look small.
    zeros = mean_known(np.where(known & ~is_after, values == 0, np.nan))
    is_intermittent = zeros > np.where(highest < _LEAST_SIZE * noise, 0, _MOST_CLOSED_SHARE)
    is_earlier = np.arange(history.shape[1])[::-1] >= is_after.sum(axis=1, keepdims=True)
    largest = np.abs(or_zero(history) * is_earlier).max(axis=1)
    is_found = (
        (~is_intermittent | (size * count > _LEAST_BURST * largest))
        & ((known & ~is_after).sum(axis=1) >= max(_LEAST_BEFORE, _LEAST_CYCLES_BEFORE * period))
        & (
            (np.abs(change) > size[:, None] / 4).sum(axis=1)
            >= np.where(factor < 0.01, _LEAST_AFTER_A_STOP, _LEAST_AFTER)
        )
        & (size > _LEAST_SIZE * noise)
        & (size * np.sqrt(count) > _LEAST_EVIDENCE * noise)
        & (np.sqrt(ratio((errors**2).sum(axis=1), count)) < _MOST_UNEVENNESS * size)
        & (np.abs(errors[:, -1]) < size / 2)
        & (_gradual_part(values - baseline - change, is_after) * np.sign(change.sum(axis=1)) < _MOST_GRADUAL * size)
    )
    age = is_after.sum(axis=1) * is_found
    for row in np.flatnonzero(is_found):
        if _has_precedent(history[row, : -age[row]], period, np.copysign(size[row], change[row].sum()), age[row]):
            age[row] = 0
    return Shift(age, factor, amount)


def _best_split(values: np.ndarray, period: int) -> np.ndarray:
    """Mark the steps after the split that best fits a model of one mean for each phase plus one step."""
    by_phase = values.reshape(len(values), -1, period)
    known = ~np.isnan(by_phase)
    residuals = or_zero(by_phase - mean_known(by_phase)[:, None]).reshape(values.shape)
    # The phases' means explain a part of any step. `norms` is the sum of squares of the rest.
    counts = known.sum(axis=1, keepdims=True)
    later = counts - np.cumsum(known, axis=1)
    norms = _sums_from(ratio((counts - 2.0 * later - 1) * known, counts).reshape(values.shape))
    return _after_best(ratio(_sums_from(residuals) ** 2, norms - 1e-9))


def _refined_split(values: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Mark the steps after the split from which an amount, or else a factor, best explains the departures."""
    departures = values - baseline
    known = ~np.isnan(departures)
    gains = [
        ratio(_sums_from(or_zero(departures) * shape) ** 2, _sums_from(shape**2))
        for shape in (known * 1.0, np.where(known, baseline, 0))
    ]
    return _after_best(np.maximum(*gains))


def _baseline(values: np.ndarray, period: int, is_after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return what each step would have been at the level just before the split, and the earlier values' noise."""
    before = np.where(is_after, np.nan, values)
    by_phase = before.reshape(len(values), -1, period)
    is_seen = ~np.isnan(by_phase).all(axis=1)
    means = np.tile(np.where(is_seen, mean_known(by_phase), np.nan), by_phase.shape[1])
    residuals = before - means
    is_last = _sums_from(~is_after) <= max(period, 7)
    spare = (~np.isnan(before)).sum(axis=1) - is_seen.sum(axis=1)
    noise = np.sqrt(ratio(or_zero(residuals**2).sum(axis=1), spare))
    least = _LEAST_NOISE * mean_known(np.abs(values))
    return means + mean_known(np.where(is_last, residuals, np.nan))[:, None], np.maximum(noise, least + 1e-30)


def _multiplicative_share(
    actual: np.ndarray,
    usual: np.ndarray,
    is_used: np.ndarray,
    factor: np.ndarray,
    amount: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    """Return the probability that a shift multiplied the series, and so its noise too. Large factors are rare."""
    spare = np.maximum(is_used.sum(axis=1) - 1, 0)

    def log_likelihood(errors: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        squares = (errors**2).sum(axis=1) / deviation**2
        tail = (_DEGREES_OF_FREEDOM + spare) / 2 * np.log1p(squares / _DEGREES_OF_FREEDOM)
        return np.asarray(-spare * np.log(deviation) - tail)

    log_odds = (
        log_likelihood(actual - usual * factor[:, None], noise * np.maximum(factor, 0.3))
        - log_likelihood(actual - usual - amount[:, None] * is_used, noise)
        + 2 * (1 - np.log(np.maximum(factor, 1)))
    )
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)


def _gradual_part(residuals: np.ndarray, is_after: np.ndarray) -> np.ndarray:
    """Return by how much the jump between the two steps on either side of the split falls short of the shift."""
    before, after = ~is_after & (_sums_from(~is_after) <= 2), is_after & (np.cumsum(is_after, axis=1) <= 2)
    return np.subtract(*(mean_known(np.where(side, residuals, np.nan)) for side in (before, after)))


def _has_precedent(before: np.ndarray, period: int, size: float, age: int) -> bool:
    """Return whether the series has left its level in this way before, for about as long, and then come back."""
    values, run = before[None], max(_LEAST_AFTER, round(0.7 * age))
    for steps in _EXCURSION_STEPS:
        lag = period * -(-steps // period)
        is_away = np.minimum(*((values - shifted(values, each)) / size for each in (lag, -lag))) > 1 / 2
        if (np.convolve(is_away[0], np.ones(run)) >= run).any():
            return True
    return False


def _sums_from(values: np.ndarray) -> np.ndarray:
    return np.cumsum(values[:, ::-1], axis=1)[:, ::-1]


def _after_best(gains: np.ndarray) -> np.ndarray:
    return np.asarray(np.arange(gains.shape[1]) >= gains.argmax(axis=1)[:, None])
