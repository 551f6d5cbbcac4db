"""Seasonal indices, as they were known at every step of a panel. None looks past the step that asks for it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pgkeras.tasks.forecast.worker.panel import centred_mean, or_zero, ratio, trailing_sum

_DECAY = 0.88
"""Each cycle has this weight relative to the next one."""
_INNER_DECAY = 0.96
"""A season inside a longer one decays more slowly, since it must average the longer one out."""
_UNTESTED_TRUST = 0.4
"""Seasonal indices from a single cycle get this weight, since their noise cannot be measured."""
SMOOTHED_RATIO = 30
"""A season so many times as long as the first, such as a year of days, is too noisy to be taken step by step."""
_LEAST_FACTOR = 0.15
"""A step with less than this share of the level, as when a shop is shut, says nothing about the level."""


class Seasons:
    """The seasonal indices of a panel.

    An index is a share of the level, or an amount if the series has negative values.
    """

    def __init__(self, values: np.ndarray, periods: Sequence[int], proportional: np.ndarray, week: int) -> None:
        """If the first season is a year of days, `week` has the steps over which it is smoothed, and is otherwise 1."""
        self._proportional = proportional
        self._indices: list[_SeasonalIndex] = []
        delay = 0
        for number, period in enumerate(periods):
            if number:
                values = _removed(values, self._indices[-1].in_hindsight, proportional[:, None])
                if period >= SMOOTHED_RATIO * periods[0]:
                    values, delay = centred_mean(values, periods[0]), delay + periods[0] // 2
            elif week > 1:
                values, delay = centred_mean(values, week), week // 2
            delay += period // 2
            decay = _INNER_DECAY if number < len(periods) - 1 else _DECAY
            self._indices.append(_SeasonalIndex(values, period, delay, decay, proportional[:, None]))

    def at(self, rows: np.ndarray, cuts: np.ndarray, offsets: np.ndarray) -> list[np.ndarray]:
        """Return each season's indices at some offsets from the cuts, as known just before them."""
        return [seasonal_index.at(rows, cuts, offsets) for seasonal_index in self._indices]

    def joined(self, rows: np.ndarray, seasonal_indices: Sequence[np.ndarray]) -> np.ndarray:
        first, *others = seasonal_indices
        for other in others:
            first = first + other + first * other * self._proportional[rows, None]
        return first

    def removed(self, rows: np.ndarray, values: np.ndarray, seasonal_index: np.ndarray) -> np.ndarray:
        return _removed(values, seasonal_index, self._proportional[rows, None])

    def amounts(self, rows: np.ndarray, level: np.ndarray, seasonal_index: np.ndarray) -> np.ndarray:
        """Return what the seasonal indices add to a level."""
        return np.where(self._proportional[rows, None], level, 1) * seasonal_index


class _SeasonalIndex:
    """The mean departure from the moving average at each phase, shrunk by the share of it that is noise."""

    def __init__(self, values: np.ndarray, period: int, delay: int, decay: float, proportional: np.ndarray) -> None:
        self._period, self._delay = period, delay
        level = centred_mean(values, period)
        departure, unit = values - level, np.where(proportional, level, 1)
        known = ~np.isnan(departure) & (unit > 1e-9)
        departure, unit = np.where(known, departure, 0), np.where(known, unit, 0)

        def by_phase(amounts: np.ndarray, fading: float = decay) -> np.ndarray:
            sums = amounts.astype(np.float64)
            for start in range(period, sums.shape[1], period):
                cycle = sums[:, start : start + period]
                cycle += fading * sums[:, start - period : start - period + cycle.shape[1]]
            return sums

        units = by_phase(unit)
        self._shares = ratio(by_phase(departure), units)
        cycles = ratio(units**2, by_phase(unit**2, decay**2))
        variance = ratio(by_phase(ratio(departure**2, unit)), units) - self._shares**2
        tested = cycles > 1.2
        noise = trailing_sum(ratio(variance, np.where(tested, cycles - 1, 0)), period)
        signal = trailing_sum(self._shares**2 * tested, period)
        self._trust = np.clip(1 - ratio(noise, signal - 1e-14, 1 - _UNTESTED_TRUST), 0, 1)

    @property
    def in_hindsight(self) -> np.ndarray:
        return or_zero(self._shares * self._trust)

    def at(self, rows: np.ndarray, cuts: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        latest = cuts - 1 - self._delay
        steps = latest[:, None] - (-1 - self._delay - offsets) % self._period
        shares = self._shares.take(np.maximum(steps, 0) + (rows * self._shares.shape[1])[:, None])
        return np.asarray(shares * self._trust[rows, np.maximum(latest, 0), None])


def _removed(values: np.ndarray, seasonal_index: np.ndarray, proportional: np.ndarray) -> np.ndarray:
    factor = 1 + seasonal_index
    return np.where(proportional, values / np.where(factor < _LEAST_FACTOR, np.nan, factor), values - seasonal_index)
