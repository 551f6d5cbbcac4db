"""Cutting a panel into the network's inputs, both for training and for every forecast."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.worker.effects import Regression
from pgkeras.tasks.forecast.worker.panel import Panel, last_known, mean_known, or_zero, ratio, shifted, trailing_mean
from pgkeras.tasks.forecast.worker.seasons import Seasons

_LIMIT = 12
"""An input is clipped at this many times its window's scale."""
_HEAVIEST = 8
_FEW_VALUES = 4
_SPREAD_OF_FEW = 0.1
"""A window with so few values has a scale of at least this share of its level."""


@dataclass
class Cut:
    """Windows of some series. An output of the network stands for `base + scale * output`."""

    inputs: list[np.ndarray]
    base: np.ndarray
    """This is the sum of the level, the seasons and the effects, in the shape (windows, steps)."""
    level: np.ndarray
    scale: np.ndarray
    """These two have the shape (windows, 1)."""
    seasonal_index: np.ndarray
    effect: np.ndarray
    seasonal_naive: np.ndarray
    """This repeats the last cycle of the values less their effects."""


class Windows:
    """A *cut* is the number of the first step ahead. Apart from the effects' slopes, a window knows only its past."""

    def __init__(self, forecast: Forecast, panel: Panel) -> None:
        self._forecast, self.panel = forecast, panel
        self._regression = Regression(forecast, panel) if forecast.known else None
        self.plain = panel.past
        """These are the values less the effects of the known features."""
        if self._regression:
            self._shares = self._regression.shares()
            self.plain = self._regression.removed(self._shares)
        self._latest = last_known(self.plain)
        self._is_unsigned = panel.is_unsigned
        week = forecast.clock.week_steps if forecast.clock and forecast.season == forecast.year else 1
        self.seasons = Seasons(self.plain, forecast.seasons or [], self._is_unsigned, week)
        self._same_phase = last_in_phase(self.plain, forecast.season)
        self._count = np.cumsum(~np.isnan(panel.past), axis=1)

        season, far = forecast.season, 4 * forecast.window
        change = self.plain - shifted(self.plain, season)
        self._drift = or_zero(trailing_mean(change, far)) / season
        self._roughness = or_zero(trailing_mean(np.abs(change), far))
        self._long_level = or_zero(trailing_mean(self.plain, far))

    def history(self, rows: np.ndarray, cuts: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the values before the cuts less their effects, and the same less their seasons."""
        values = _slices(self.plain, rows, cuts - length, length)
        if not self._forecast.seasons:
            return values, values
        return values, self.seasons.removed(rows, values, self.seasonal_index(rows, cuts, length))

    def seasonal_index(self, rows: np.ndarray, cuts: np.ndarray, length: int) -> np.ndarray:
        """Return the seasonal indices of the steps before the cuts."""
        seasonal_indices = self.seasons.at(rows, cuts, np.arange(-length, 0)) or [np.zeros((len(rows), length))]
        return self.seasons.joined(rows, seasonal_indices)

    def cut(self, rows: np.ndarray, cuts: np.ndarray) -> Cut:
        forecast, steps, last = self._forecast, self._forecast.steps, (rows, cuts - 1)
        values, adjusted = self.history(rows, cuts, forecast.window)
        level = _recent_level(adjusted, self._latest[last], forecast.season)
        scale = self._scale(values, adjusted, level, last)

        seasonal_indices = self.seasons.at(rows, cuts, np.arange(steps)) or [np.zeros((len(rows), steps))]
        seasonal_index = self.seasons.joined(rows, seasonal_indices)
        seasonal = self.seasons.amounts(rows, level, seasonal_index)
        effect = np.zeros_like(seasonal)
        if self._regression:
            effect = self._regression.unit[last][:, None] * _slices(self._shares, rows, cuts, steps)
        naive = seasonal_naive(self._same_phase, rows, cuts, forecast.season, steps)
        naive = np.where(np.isnan(naive), self._latest[last][:, None], naive)
        base = level + seasonal + effect

        per_scale = ratio(np.ones_like(scale), scale)
        progress = np.arange(1, steps + 1) / steps
        drift = self._drift[last][:, None] * steps * per_scale
        long_level = (self._long_level[last][:, None] - level) * per_scale
        channels = [
            np.ones(1),
            np.sqrt(progress),
            drift * progress,
            seasonal * per_scale,
            seasonal * per_scale * progress,
            (seasonal - self.seasons.amounts(rows, level, seasonal_indices[0])) * per_scale,
            (naive - level - seasonal) * per_scale,
            np.where(base * per_scale < 3, -base * per_scale, 0) * self._is_unsigned[rows, None],
        ]
        if self._regression:
            channels += [effect * per_scale, effect * per_scale * seasonal_index * self._is_unsigned[rows, None]]
            channels += list(np.moveaxis(_slices(self._regression.signals, rows, cuts, steps), 1, 0))
        facts = [
            drift[:, 0],
            long_level[:, 0],
            np.log(np.maximum(ratio(scale, np.abs(level) + scale, 1), 1e-30))[:, 0] / 2 + 1,
            np.isnan(values).mean(axis=1) * 2,
            (_slices(self.panel.past, rows, cuts - forecast.window, forecast.window) == 0).mean(axis=1) * 2,
            (self._roughness[last] * per_scale[:, 0]),
            *self._phases(rows, cuts),
        ]
        inputs = [
            _input(or_zero((values - level) * per_scale)),
            _input(or_zero((adjusted - level) * per_scale)),
            _input(np.stack(facts, axis=1)),
            _stacked(channels, len(rows), steps),
        ]
        return Cut(inputs, base, level, scale, seasonal_index, effect, naive)

    def truths(self, rows: np.ndarray, cuts: np.ndarray, cut: Cut, with_future: bool) -> np.ndarray:
        """Return the outputs that the network should give, and then weights that make its loss a scaled error."""
        panel = self.panel
        known = np.hstack([panel.past, panel.future]) if with_future else panel.past
        ahead = _slices(known, rows, cuts, self._forecast.steps)
        weight = np.minimum(ratio(cut.scale, panel.naive_error(self._forecast.season)[rows, None]), _HEAVIEST)
        scaled = np.clip(ratio(or_zero(ahead - cut.base), cut.scale), -10 * _LIMIT, 10 * _LIMIT)
        return np.hstack([scaled, weight * ~np.isnan(ahead)], dtype=np.float32)

    def _scale(
        self, values: np.ndarray, adjusted: np.ndarray, level: np.ndarray, last: tuple[np.ndarray, np.ndarray]
    ) -> np.ndarray:
        spread = (mean_known(np.abs(adjusted - level)) + mean_known(np.abs(values - level))) / 2
        least = np.where(self._count[last] < _FEW_VALUES, _SPREAD_OF_FEW * np.abs(level[:, 0]), 0)
        scale = np.maximum(spread, np.maximum(least, self._roughness[last] / 4))
        return np.where(scale > 1e-13, scale, 0)[:, None]

    def _phases(self, rows: np.ndarray, cuts: np.ndarray) -> list[np.ndarray]:
        """Say where each cut lies in each season, so that a short series can get the seasonal indices of the others."""
        place = self.panel.origin[rows] + (cuts - self.panel.end)
        angles = [2 * np.pi * (place % season) / season for season in self._forecast.seasons or []]
        return [wave(harmonic * angle) / 2 for angle in angles for harmonic in (1, 2) for wave in (np.sin, np.cos)]


def last_in_phase(values: np.ndarray, season: int) -> np.ndarray:
    """Fill each gap from the latest cycle that has a value there."""
    filled = values.copy()
    for start in range(season, values.shape[1], season):
        cycle = filled[:, start : start + season]
        np.copyto(cycle, filled[:, start - season : start - season + cycle.shape[1]], where=np.isnan(cycle))
    return filled


def seasonal_naive(filled: np.ndarray, rows: np.ndarray, cuts: np.ndarray, season: int, steps: int) -> np.ndarray:
    return _slices(filled, rows, cuts - season, min(season, steps))[:, np.arange(steps) % season]


def _slices(values: np.ndarray, rows: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """Cut a slice from each of the rows. It has NaN beyond either end, and time as its last axis."""
    before, after = max(0, -int(starts.min())), max(0, int(starts.max()) + length - values.shape[1])
    if before or after:
        values = np.pad(values, [(0, 0), (before, after), (0, 0)][: values.ndim], constant_values=np.nan)
    return np.asarray(sliding_window_view(values, length, axis=1)[rows, starts + before])


def _recent_level(adjusted: np.ndarray, latest: np.ndarray, season: int) -> np.ndarray:
    weights = (1 - 1 / np.clip(season / 3, 1.2, 8)) ** np.arange(adjusted.shape[1])[::-1]
    level = ratio((or_zero(adjusted) * weights).sum(axis=1), (~np.isnan(adjusted) * weights).sum(axis=1), np.nan)
    return np.where(np.isnan(level), latest, level)[:, None]


def _input(values: np.ndarray) -> np.ndarray:
    return np.clip(values, -_LIMIT, _LIMIT).astype(np.float32)


def _stacked(channels: list[np.ndarray], windows: int, steps: int) -> np.ndarray:
    stack = np.empty((windows, steps, len(channels)), np.float32)
    for number, channel in enumerate(channels):
        stack[:, :, number] = channel
    return np.clip(stack, -_LIMIT, _LIMIT, out=stack)
