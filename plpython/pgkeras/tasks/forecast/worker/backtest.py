"""Totals of how forecasts compare with the values that were held out."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.spec.messages import BLENDS, STRETCH_EDGES, Backtest
from pgkeras.tasks.forecast.worker.methods import Blended, Methods
from pgkeras.tasks.forecast.worker.panel import Panel, mean_known, ratio
from pgkeras.tasks.forecast.worker.windows import last_in_phase, seasonal_naive

_WORST_ERROR = 20
"""A window's scaled error is capped at this when a blend is chosen, so that no single series decides."""
_ROUNDING = 1e-9


class Totals:
    def __init__(self, forecast: Forecast, coverage: float, validates: bool) -> None:
        self._forecast, self._coverage, self._validates = forecast, coverage, validates
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: dict[str, float] = defaultdict(float)
        self._blend_errors = np.zeros(len(BLENDS))
        self._stretches = np.zeros((2, len(STRETCH_EDGES) + 1), np.int64)

    def add(self, panel: Panel, methods: Methods) -> None:
        forecast = self._forecast
        truth = np.where(np.arange(forecast.steps) < forecast.horizon, panel.future, np.nan)
        known, unit = ~np.isnan(truth), panel.naive_error(forecast.season)
        is_scored = known.any(axis=1)
        is_scaled = is_scored & (unit > 0)

        def scaled_errors(values: np.ndarray) -> np.ndarray:
            return np.asarray(mean_known(np.abs(values - truth))[is_scaled] / unit[is_scaled])

        blended = methods.blended(forecast.blend)
        naive, squared_unit = _naive(forecast, panel), panel.naive_error(forecast.season, power=2)
        actual = (truth * panel.magnitude[:, None])[known]
        for prefix, median, mean in ("", blended.median, blended.mean), ("seasonal_naive_", naive, naive):
            errors, expected = np.abs(median - truth), (mean * panel.magnitude[:, None])[known]
            shares = np.where(known, 2 * ratio(errors, np.abs(median) + np.abs(truth)), np.nan)
            self._count(f"{prefix}mase", scaled_errors(median))
            self._count(f"{prefix}rmsse", np.sqrt(ratio(mean_known((mean - truth) ** 2), squared_unit)[is_scaled]))
            self._sums[f"{prefix}bias"] += float((expected - actual).sum())
            self._counts[f"{prefix}bias"] += float(np.abs(actual).sum())
            self._count(f"{prefix}smape", 100 * mean_known(shares)[is_scored])
            self._count(f"{prefix}mae", (errors * panel.magnitude[:, None])[known])
        self._count("actual_total", actual)
        self._count("forecast_total", (blended.mean * panel.magnitude[:, None])[known])
        lower, upper = blended.bounds(forecast, self._coverage)
        self._count("coverage", ((lower - _ROUNDING <= truth) & (truth <= upper + _ROUNDING))[known])
        if self._validates:
            for number, blend in enumerate(BLENDS):
                self._blend_errors[number] += np.minimum(scaled_errors(methods.median(blend)), _WORST_ERROR).sum()
            self._count_stretches(blended, truth)

    def result(self, series: int, skipped: int, seen: int) -> Backtest:
        tables = self._blend_errors.tolist(), self._stretches.tolist()
        return Backtest(series, skipped, seen, dict(self._sums), dict(self._counts), *tables)

    def _count(self, name: str, values: np.ndarray) -> None:
        self._sums[name] += float(values.sum())
        self._counts[name] += len(values)

    def _count_stretches(self, blended: Blended, truth: np.ndarray) -> None:
        """Count the stretches that the true values needed. A constant series has no interval to stretch."""
        needed = np.where(
            truth > blended.median,
            *(ratio(np.abs(truth - blended.median), reach, np.nan) for reach in (blended.above, blended.below)),
        )
        for counts, group in zip(self._stretches, (~blended.meets_zero, blended.meets_zero), strict=True):
            bins = np.searchsorted(STRETCH_EDGES, needed[group & ~np.isnan(needed)])
            counts += np.bincount(bins, minlength=len(counts))


def _naive(forecast: Forecast, panel: Panel) -> np.ndarray:
    """Repeat the last cycle of the unadjusted values. A series that is shorter than a season repeats its last value."""
    rows = np.arange(len(panel.members))
    filled = last_in_phase(panel.past, forecast.season)
    values = seasonal_naive(filled, rows, np.full_like(rows, panel.end), forecast.season, forecast.steps)
    return np.where(np.isnan(values), panel.past[:, -1:], values)
