"""The three forecasts of a panel, and their blend: its median, its mean and its interval."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pgkeras.errors import unusable_output
from pgkeras.tasks.forecast.spec.forecast import COVERAGES, QUANTILES, Forecast, normal_stretch
from pgkeras.tasks.forecast.worker import intermittent, reversion, short_series, smoothing
from pgkeras.tasks.forecast.worker.adjustments import Adjusted
from pgkeras.tasks.forecast.worker.numpy_network import NumpyNetwork
from pgkeras.tasks.forecast.worker.panel import Panel
from pgkeras.tasks.forecast.worker.skew import Skew, skew_of
from pgkeras.tasks.forecast.worker.windows import Cut, Windows

_DEVIATIONS = NormalDist().inv_cdf(QUANTILES[-1])
_LEAST_REACH = 0.02
"""An interval reaches at least this share of the window's scale to either side."""
_FEW_VALUES = 4
_LEAST_OPEN_FACTOR = 0.3
_PROOF_OF_SIGN = 20
"""A series with this many values and none negative is taken to stay so, even if other series do not."""


class Blended(NamedTuple):
    """The blended forecasts. The arrays have the shape (series, steps) or (series, 1), in the panel's units."""

    median: np.ndarray
    mean: np.ndarray
    below: np.ndarray
    above: np.ndarray
    """These two say how far the interval reaches from the median, before it is calibrated."""
    meets_zero: np.ndarray
    floor: np.ndarray
    is_total: np.ndarray

    def bounds(self, forecast: Forecast, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the interval, widened where necessary to contain the mean."""
        clear, at_zero = (_stretch(row, coverage) for row in forecast.stretches or [[], []])
        stretch = np.where(self.meets_zero, at_zero, clear)
        lower = np.maximum(np.minimum(self.median - stretch * self.below, self.mean), self.floor)
        lower = np.where(self.is_total, np.maximum.accumulate(lower, axis=1), lower)
        return lower, np.maximum(self.median + stretch * self.above, self.mean)


class Methods:
    """The methods forecast the adjusted series. `median` and `blended` answer for the series themselves."""

    def __init__(self, forecast: Forecast, network: NumpyNetwork | None, panel: Panel) -> None:
        self._adjusted, self._last = Adjusted(forecast, panel), panel.past[:, -1:]
        is_proven = forecast.never_negative | ((~np.isnan(panel.past)).sum(axis=1) >= _PROOF_OF_SIGN)
        self._floor = np.where((is_proven & panel.is_unsigned)[:, None] | self._adjusted.is_total, 0, -np.inf)

        panel = self._adjusted.panel
        windows, rows = Windows(forecast, panel), np.arange(len(panel.members))
        cuts = np.full_like(rows, panel.end)
        cut = windows.cut(rows, cuts)
        self._least_reach, self._is_sparse = _LEAST_REACH * cut.scale, panel.is_sparse
        values, history = windows.history(rows, cuts, min(smoothing.LENGTH, panel.end))
        history = np.where(np.isnan(history).all(axis=1, keepdims=True), values, history)
        smooth, naive, self._reach = self._classical(forecast, windows, cut, values, history)

        low, middle, high = smooth - self._reach, smooth, smooth + self._reach
        if network:
            outputs = np.sort(network(cut.inputs).mean(axis=1), axis=1)
            if not np.isfinite(outputs).all():
                raise unusable_output("output")
            low, middle, high = (cut.base + cut.scale * outputs[:, number] for number in range(len(QUANTILES)))
        self._network_reach = middle - low, high - middle

        # The network predicts the median and the other methods predict the mean. The skew turns one into the other.
        skew = Skew(*np.zeros((2, len(rows), 1))) if forecast.is_legacy else skew_of(history)
        factors = np.where(panel.is_unsigned[:, None], np.maximum(1 + cut.seasonal_index, 0), 1)
        self._medians = np.maximum([middle, smooth - skew.proven * factors, naive - skew.proven * factors], self._floor)
        self._means = np.maximum([middle + skew.measured * factors, smooth, naive], self._floor)
        self._is_median_zero = np.zeros(smooth.shape, bool)
        if not forecast.is_legacy:
            self._forecast_intermittent(windows, cut)

    def median(self, shares: Sequence[float]) -> np.ndarray:
        """Return the blend's median. Medians do not add up, so that of a running total is taken to be its mean."""
        median = np.where(self._is_median_zero, 0, _blend(self._medians, shares))
        if self._adjusted.is_total.any():
            median = np.where(self._adjusted.is_total, _blend(self._means, shares), median)
        return self._adjusted.restored(median, self._floor)

    def blended(self, shares: Sequence[float]) -> Blended:
        adjusted, is_total = self._adjusted, self._adjusted.is_total
        median, mean = self.median(shares), adjusted.restored(_blend(self._means, shares), self._floor)
        below, above = (
            adjusted.restored_reach(
                np.maximum(shares[0] * reach + (1 - shares[0]) * self._reach, self._least_reach), mean
            )
            for reach in self._network_reach
        )
        # The interval of a series that is mostly zero must reach down to zero.
        below = np.where(self._is_sparse[:, None] & ~is_total, np.maximum(below, 2 * median), below)
        above += np.where(self._is_median_zero, (1 - shares[0]) * (mean - median), 0)
        floor = np.where(is_total, self._last, self._floor)
        return Blended(median, mean, below, above, median - below <= floor + self._least_reach, floor, is_total)

    def _classical(
        self, forecast: Forecast, windows: Windows, cut: Cut, values: np.ndarray, history: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the smoothers' forecast, the seasonal naive forecast, and the reach of their interval."""
        is_blank = np.isnan(history).all(axis=1, keepdims=True)  # The series has been closed for the whole window.
        levels, deviations = smoothing.smoothed(np.where(is_blank, cut.level, history), forecast.steps, self._is_sparse)
        rows, end = np.arange(len(levels)), windows.panel.end
        if not forecast.is_legacy:
            _, longer = windows.history(rows, np.full_like(rows, end), min(reversion.LENGTH, end))
            levels = reversion.reverted(levels, longer)
        smooth = levels + windows.seasons.amounts(rows, levels, cut.seasonal_index) + cut.effect
        deviations += np.where(self._floor == 0, deviations * np.maximum(cut.seasonal_index, -1), 0)
        naive = cut.seasonal_naive + cut.effect
        if forecast.seasons:
            share, deviation = short_series.repetition(windows, forecast.season)
            cycles = 1 + np.arange(forecast.steps) // forecast.season
            smooth += share * (naive - smooth)
            deviations += share * (deviation * np.sqrt(cycles) - deviations)
        else:  # A sparse series' last sale says little about the next step.
            naive = np.where(self._is_sparse[:, None], np.minimum(naive, smooth), naive)
        is_short = (~np.isnan(values)).sum(axis=1, keepdims=True) < _FEW_VALUES
        least = is_short * cut.scale * np.sqrt(np.arange(1, forecast.steps + 1))
        return smooth, naive, _DEVIATIONS * np.maximum(deviations, least)

    def _forecast_intermittent(self, windows: Windows, cut: Cut) -> None:
        """Give intermittent series the mean of their own method, and a median of zero where zero is more likely.

        Any other series that has stopped selling fades as an intermittent one does.
        """
        panel, length = windows.panel, min(intermittent.LENGTH, windows.panel.end)
        rows = np.flatnonzero(panel.is_unsigned & (panel.past == 0).any(axis=1))
        if not len(rows):
            return
        factors = np.maximum(1 + windows.seasonal_index(rows, np.full_like(rows, panel.end), length), 0)
        # Zeros that the season explains, such as those of a weekly closed day, do not make a series intermittent.
        sales = np.where(factors > _LEAST_OPEN_FACTOR, panel.past[rows, -length:], np.nan)
        chosen = intermittent.is_intermittent(sales)
        has_stopped = ~chosen & intermittent.has_record_pause(sales)
        for forecasts in self._means, self._medians:
            forecasts[:, rows[has_stopped]] *= intermittent.survival(sales[has_stopped])[:, None]
        rows, sales = rows[chosen], sales[chosen]
        if not len(rows):
            return
        rate = intermittent.rate(windows.plain[rows, -length:], factors[chosen])[:, None]
        mean = (
            np.maximum(rate * (1 + cut.seasonal_index[rows]) + cut.effect[rows], 0)
            * intermittent.survival(sales)[:, None]
        )
        self._means[:, rows] = mean
        self._is_median_zero[rows] = mean < intermittent.mean_sale(sales)[:, None] / 2


def _blend(forecasts: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Return the weighted mean, in a form in which methods that agree give their common value to the last bit."""
    network, smooth, naive = forecasts
    return np.asarray(smooth + shares[0] * (network - smooth) + shares[2] * (naive - smooth))


def _stretch(table: Sequence[float], coverage: float) -> float:
    if not table:
        return normal_stretch(coverage)
    beyond = max(1, normal_stretch(coverage) / normal_stretch(COVERAGES[-1]))
    return float(np.interp(coverage, COVERAGES, table) * beyond)
