"""Adjusting series before they are forecast, and undoing that on the forecasts.

A running total becomes its increments, closed steps and a partial last period become gaps, events and yearly peaks are
taken out, and the values before a level shift are moved to the new level. The network is trained on series that are
adjusted in the same way.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pgkeras.tasks.forecast.spec.clock import DAY, TIME, WORKING_DAY
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.worker import (
    closures,
    events,
    grid,
    level_shifts,
    partial_periods,
    running_totals,
    yearly_peaks,
)
from pgkeras.tasks.forecast.worker.effects import Regression
from pgkeras.tasks.forecast.worker.outliers import clipped
from pgkeras.tasks.forecast.worker.panel import Panel

_INDEPENDENT_STEPS = 20
"""The errors of a running total's increments add up, and over more steps than this they mostly go the same way."""
_DOUBTFUL_STEPS = 10
"""A running total of only this many steps may yet stop or double its rate.

That uncertainty shrinks as it grows longer.
"""


class Adjusted:
    """Adjusted series, which `panel` has. Every array of forecasts has the shape (series, steps ahead)."""

    def __init__(self, forecast: Forecast, panel: Panel) -> None:
        self._forecast, self.panel = forecast, panel
        self._last = panel.past[:, -1:]
        self.is_total = np.zeros((len(panel.past), 1), bool)
        self.factors, self._amounts = np.ones_like(panel.future), np.zeros_like(panel.future)
        if forecast.is_legacy:
            return
        self._take_increments()
        if panel.signals.shape[2]:
            self._skip_closures()
        if forecast.events:
            self._remove_events()
        self._remove_yearly_peaks()
        seasons, plain = forecast.seasons or [], self.plain()
        is_partial = np.zeros(plain.shape, bool)
        is_partial[:, -1] = partial_periods.ends_low(plain, level_shifts.cycle_of(seasons, panel.end))
        is_partial &= self.panel.is_unsigned[:, None]
        past, plain = (np.where(is_partial, np.nan, each) for each in (self.panel.past, plain))
        self.panel = replace(self.panel, past=level_shifts.rebased(past, plain, seasons))

    def restored(self, values: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """Turn forecasts of the adjusted series into forecasts of the series themselves."""
        values = np.maximum(values * self.factors + self._amounts, floor)
        return np.where(self.is_total, self._last + np.cumsum(values, axis=1), values)

    def restored_reach(self, reach: np.ndarray, restored: np.ndarray) -> np.ndarray:
        """Restore the distance between a forecast and one end of its interval, as `restored` does the forecast."""
        reach = reach * np.abs(self.factors) + np.abs(self._amounts) / 4
        shared = 1 + np.arange(reach.shape[1]) / _INDEPENDENT_STEPS
        doubt = (restored - self._last) * np.minimum(_DOUBTFUL_STEPS / self.panel.lengths, 1)[:, None]
        return np.where(self.is_total, np.sqrt(np.cumsum(reach**2, axis=1) * shared + doubt**2), reach)

    def _take_increments(self) -> None:
        panel = self.panel
        self.is_total = running_totals.is_running_total(panel.past, self._forecast.never_falls)[:, None]
        if self.is_total.any():
            rows, past, future = self.is_total[:, 0], panel.past.copy(), panel.future.copy()
            past[rows], _ = clipped(running_totals.increments(past[rows]), self._forecast.year)
            future[rows] = np.diff(np.hstack([self._last, future]))[rows]
            self.panel = replace(panel, past=past, future=future)

    def _skip_closures(self) -> None:
        panel = self.panel
        so_far, ahead = np.hsplit(closures.closed_steps(self._forecast, panel), [panel.end])
        # A series that has been closed so far has nothing else to go by, so it keeps its zeros.
        so_far &= (~so_far & ~np.isnan(panel.past)).any(axis=1, keepdims=True)
        self.factors[ahead] = 0
        self.panel = replace(
            panel, past=np.where(so_far, np.nan, panel.past), future=np.where(ahead, np.nan, panel.future)
        )

    def _remove_events(self) -> None:
        panel, known_events, plain = self.panel, self._forecast.events or [], self.plain()
        self.departures = events.Departures(self._forecast, known_events, panel, plain)
        so_far, ahead = np.hsplit(self.departures.shares(known_events), [panel.end])
        is_unsigned = panel.is_unsigned[:, None]
        self._amounts = np.where(is_unsigned, 0, ahead * self.departures.size) * self.factors
        self.factors *= np.where(is_unsigned, np.maximum(1 + ahead, 0), 1)
        past = events.removed(self.departures, so_far, panel, plain)
        self.panel = replace(panel, past=past, future=np.where(ahead != 0, np.nan, panel.future))

    def _remove_yearly_peaks(self) -> None:
        panel, clock = self.panel, self._forecast.clock
        assert clock is not None
        is_daily = clock.unit == WORKING_DAY or (clock.unit, clock.size) == (TIME, DAY)
        if not is_daily or panel.lengths.max() < self._forecast.year - 2:
            return
        places = panel.origin[:, None] + np.arange(-panel.end, self._forecast.steps)
        peaks = yearly_peaks.found(self.plain(), grid.dates_of(clock, places), len(clock.open_slots) or 7)
        past = panel.past - peaks.excess
        is_peak = (peaks.factors != 1) | (peaks.amounts != 0)
        self._amounts += peaks.amounts * self.factors
        self.factors *= peaks.factors
        self.panel = replace(
            panel,
            past=np.where(panel.is_unsigned[:, None], np.maximum(past, 0), past),
            future=np.where(is_peak, np.nan, panel.future),
        )

    def plain(self) -> np.ndarray:
        """Return the values less the effects of the known features, which explain some peaks and some shifts."""
        if not self.panel.signals.shape[2]:
            return self.panel.past
        regression = Regression(self._forecast, self.panel)
        return regression.removed(regression.shares())
