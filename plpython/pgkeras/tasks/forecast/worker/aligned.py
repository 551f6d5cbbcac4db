"""Placing rows on the grid of a clock, and making panels of them."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import numpy as np

from pgkeras.tasks.forecast.spec.clock import DAY, MONTH
from pgkeras.tasks.forecast.worker import closed_times, grid
from pgkeras.tasks.forecast.worker.checks import Checks
from pgkeras.tasks.forecast.worker.outliers import clipped
from pgkeras.tasks.forecast.worker.panel import Panel
from pgkeras.tasks.forecast.worker.reading import Rows

_PANEL_CELLS = 256 * 1024
_WIDTHS = np.array([factor << power for power in range(4, 16) for factor in (2, 3)])
_FAR = 2**62


class Aligned:
    """Rows on the grid of a clock. Steps count from each series' end, which is step 0.

    A series' *anchor* is its last row with a value. The series ends there, unless the series share the source's end.
    A series with no value is anchored at its first row, which is step 1.
    """

    def __init__(self, rows: Rows) -> None:
        assert rows.forecast.clock is not None
        self.rows, self._forecast, self._clock = rows, rows.forecast, rows.forecast.clock
        self._has_value = ~np.isnan(rows.values)
        latest = np.maximum.reduceat(np.where(self._has_value, np.arange(len(rows.values)), -1), rows.starts)
        self.is_empty = latest < 0
        self._anchors = np.where(self.is_empty, rows.starts, latest)
        self.last_times = rows.times[self._anchors]
        self._lags = self._elapsed_lags = self._steps_to_end(rows.walls, rows.end_wall)
        self._steps = elapsed = self._from_ends(rows.walls, self._lags)
        if self._clock.hour_steps:
            self._elapsed_lags = self._steps_to_end(rows.times, rows.end_time)
            elapsed = self._from_ends(rows.times, self._elapsed_lags)
        self.checks = Checks(rows, self._clock, self._has_value, self._anchors, elapsed)
        self.checks.require_distinct_steps()
        self.checks.refuse_outlying_ends()
        is_read = self._has_value & (self._forecast.zero_fill | (self._steps > -self._forecast.memory))
        first = np.minimum.reduceat(np.where(is_read, self._steps, 0), rows.starts)
        self._first = np.maximum(first, 1 - self._forecast.memory)
        self.lengths = np.where(self.is_empty, 0, 1 - self._first)
        """These are the steps from each series' first value to its end, as far back as a forecaster reads."""

    def panels(self, held: np.ndarray, chosen: np.ndarray) -> Iterator[Panel]:
        """Yield panels of the chosen series, as if their last `held` steps had not yet come.

        A panel's width follows from each series' own length, so that its sums round alike whatever lies beside it.
        """
        usable = self._has_value & (self._steps <= -held[self.rows.owners])
        ends = np.maximum.reduceat(np.where(usable, self._steps, -_FAR), self.rows.starts)
        ends = np.where(self.is_empty, 0, -held if self._forecast.zero_fill else ends)
        lengths = np.maximum(ends - self._first + 1, 1)
        widths, forecast = _WIDTHS[np.searchsorted(_WIDTHS, lengths)], self._forecast
        for width in np.unique(widths[chosen]).tolist():
            members = np.flatnonzero(chosen & (widths == width))
            cells = (width + forecast.window + 4 * forecast.steps) * (1 + forecast.signals // 4)
            at_once = max(1, _PANEL_CELLS // cells)
            for some in np.split(members, range(at_once, len(members), at_once)):
                yield self._panel(some, ends[some], lengths[some], width)

    def times_ahead(self) -> np.ndarray:
        """Return a row for each series, with its end on the wall clock and then the time of each step ahead.

        Those are on the wall clock too, unless a change of the clocks would skip or repeat some. A closed step is NaN.
        """
        walls, clock = self.rows.walls[self._anchors], self._clock
        anchors = self.rows.times[self._anchors] if clock.hour_steps else walls
        steps = np.arange(1, self._forecast.horizon + 1) + self._elapsed_lags[:, None]
        ahead = grid.times_after(clock, anchors, self._month_days(), steps)
        self.checks.require_holidays(ahead[:, -1])
        end = walls + self._lags * clock.size * bool(clock.hour_steps)
        return np.column_stack([end, np.where(self.is_closed_ahead, np.nan, ahead)])

    @functools.cached_property
    def is_closed_ahead(self) -> np.ndarray:
        """Return whether each series is closed at each step ahead, although the clock is open."""
        forecast, clock, known, rows = self._forecast, self._clock, self._has_value, self.rows
        if not (forecast.omits_closed and clock.can_close):
            return np.zeros((len(rows), forecast.horizon), bool)
        habits = closed_times.Habits(clock, rows.owners[known], self._steps[known], self.lengths)
        is_closed = habits.closed_slots(forecast.horizon)
        if forecast.holidays:
            steps = np.arange(1, forecast.horizon + 1) + self._lags[:, None]
            ahead = grid.dates_after(clock, rows.walls[self._anchors], steps)
            is_closed |= habits.closed_holidays(forecast.holidays, rows.walls[known] // DAY, ahead)
        return is_closed

    def _steps_to_end(self, times: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Count the steps from each anchor to its series' end. A step that lies after the source's end has not come."""
        least, anchors, clock = -self.is_empty.astype(np.int64), times[self._anchors], self._clock
        if not len(end):
            return least
        steps = grid.steps_from(clock, anchors, end)
        reached = grid.times_after(clock, anchors, self._month_days(), steps[:, None])[:, 0]
        return np.asarray(np.maximum(steps - (reached - end > grid.slack(clock)), least))

    def _from_ends(self, times: np.ndarray, lags: np.ndarray) -> np.ndarray:
        owners = self.rows.owners
        return np.asarray(grid.steps_from(self._clock, times[self._anchors][owners], times) - lags[owners])

    def _month_days(self) -> np.ndarray:
        """Find each series' day of the month. The 28th of February may stand for the 28th, the 30th or the last."""
        if self._clock.unit != MONTH:
            return self._anchors
        days, is_end = grid.days_of_month(self.rows.walls), grid.is_month_end(self.rows.walls)
        usual_day = np.maximum.reduceat(np.where(is_end, 0, days), self.rows.starts)
        last_day = days[self._anchors]
        return np.where(
            is_end[self._anchors] & (usual_day < last_day), 31, np.maximum(last_day, usual_day * is_end[self._anchors])
        )

    def _panel(self, members: np.ndarray, ends: np.ndarray, lengths: np.ndarray, end: int) -> Panel:
        rows, forecast = self.rows, self._forecast
        line_of = np.full(len(rows), -1)
        line_of[members] = np.arange(len(members))
        taken = np.flatnonzero(line_of[rows.owners] >= 0)
        lines = line_of[rows.owners[taken]]
        columns = self._steps[taken] - ends[lines] + end - 1
        inside = (columns >= end - lengths[lines]) & (columns < end + forecast.steps)
        taken, cells = taken[inside], (lines[inside], columns[inside])

        values = np.full((len(members), end + forecast.steps), np.nan)
        values[cells] = rows.values[taken]  # The hour that comes twice in autumn keeps its second values.
        signals = np.full((*values.shape, forecast.signals), np.nan, np.float32)
        signals[cells] = rows.signals[taken]
        if forecast.zero_fill:
            offsets = np.arange(values.shape[1]) - end + 1
            values[np.isnan(values) & (offsets > -lengths[:, None]) & (offsets <= -ends[:, None])] = 0
        values[self.is_empty[members], end - 1] = forecast.typical
        values[:, :end], is_outlier = clipped(values[:, :end], forecast.year)
        magnitude = np.fmax.reduce(np.abs(values[:, :end]), axis=1)
        magnitude[~(magnitude > 0)] = 1
        with np.errstate(over="ignore"):
            values = np.clip(values / magnitude[:, None], -1e30, 1e30)
        walls, to_last = rows.walls[self._anchors[members]], self._lags[members] + ends
        origin = grid.places(self._clock, walls) + to_last + 1
        last_times = grid.times_after(self._clock, walls, grid.days_of_month(walls), to_last[:, None])[:, 0]
        return Panel(members, values[:, :end], values[:, end:], signals, magnitude, origin, is_outlier, last_times)
