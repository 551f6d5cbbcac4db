"""The three forecasts of a panel, and their blend with its interval."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pgkeras.errors import unusable_output
from pgkeras.tasks.forecast.spec.forecast import COVERAGES, QUANTILES, Forecast, normal_stretch
from pgkeras.tasks.forecast.worker import short_series, smoothing
from pgkeras.tasks.forecast.worker.numpy_network import NumpyNetwork
from pgkeras.tasks.forecast.worker.panel import Panel
from pgkeras.tasks.forecast.worker.windows import Windows

_DEVIATIONS = NormalDist().inv_cdf(QUANTILES[-1])
_LEAST_REACH = 0.02
"""Of an interval on either side, as a share of the window's scale."""
_FEW_VALUES = 4
_PROOF_OF_SIGN = 20
"""So many values with none negative show that a series stays so, even if other series do not."""


class Blended(NamedTuple):
    """Each has the shape (series, steps), in the panel's units."""

    middle: np.ndarray
    below: np.ndarray
    above: np.ndarray
    """How far the raw interval reaches on either side."""
    meets_zero: np.ndarray

    def bounds(self, forecast: Forecast, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        clear, at_zero = (_stretch(row, coverage) for row in forecast.stretches or [[], []])
        stretch = np.where(self.meets_zero, at_zero, clear)
        return self.middle - stretch * self.below, self.middle + stretch * self.above


class Methods:
    def __init__(self, forecast: Forecast, network: NumpyNetwork | None, panel: Panel) -> None:
        windows, rows = Windows(forecast, panel), np.arange(len(panel.members))
        cuts = np.full_like(rows, panel.end)
        cut = windows.cut(rows, cuts)
        is_proven = forecast.never_negative | ((~np.isnan(panel.past)).sum(axis=1) >= _PROOF_OF_SIGN)
        self.floor = np.where(is_proven & panel.is_unsigned, 0, -np.inf)[:, None]
        """No forecast lies below it."""
        self._least_reach = _LEAST_REACH * cut.scale

        values, adjusted = windows.history(rows, cuts, min(smoothing.LENGTH, panel.end))
        is_blank = np.isnan(adjusted).all(axis=1, keepdims=True)
        self._is_sparse = panel.is_sparse
        levels, deviations = smoothing.smoothed(np.where(is_blank, values, adjusted), forecast.steps, self._is_sparse)
        smooth = levels + windows.seasons.amounts(rows, levels, cut.profile) + cut.effect
        deviations += np.where(self.floor == 0, deviations * np.maximum(cut.profile, -1), 0)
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
        self._reach = _DEVIATIONS * np.maximum(deviations, least)

        low, middle, high = smooth - self._reach, smooth, smooth + self._reach
        if network:
            outputs = np.sort(network(cut.inputs).mean(axis=1), axis=1)
            if not np.isfinite(outputs).all():
                raise unusable_output("output")
            low, middle, high = (cut.base + cut.scale * outputs[:, number] for number in range(len(QUANTILES)))
        self._network_reach = middle - low, high - middle
        self.middles = np.maximum([middle, smooth, naive], self.floor)
        """(methods, series, steps)"""

    def middle(self, shares: Sequence[float]) -> np.ndarray:
        """In this form, methods that agree give their value to the last bit."""
        network, smooth, naive = self.middles
        return np.maximum(smooth + shares[0] * (network - smooth) + shares[2] * (naive - smooth), self.floor)

    def blended(self, shares: Sequence[float]) -> Blended:
        middle = self.middle(shares)
        below, above = (
            np.maximum(shares[0] * reach + (1 - shares[0]) * self._reach, self._least_reach)
            for reach in self._network_reach
        )
        below = np.where(self._is_sparse[:, None], np.maximum(below, 2 * middle), below)  # So that it reaches 0.
        return Blended(middle, below, above, middle - below <= self.floor + self._least_reach)


def _stretch(table: Sequence[float], coverage: float) -> float:
    if not table:
        return normal_stretch(coverage)
    beyond = max(1, normal_stretch(coverage) / normal_stretch(COVERAGES[-1]))
    return float(np.interp(coverage, COVERAGES, table) * beyond)
