"""Estimating what holidays and days of the month add to each series, from the same weekday in the weeks around them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pgkeras.tasks.forecast.spec.clock import DAY
from pgkeras.tasks.forecast.spec.events import Event, Holidays
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.worker import grid
from pgkeras.tasks.forecast.worker.effects import Estimates
from pgkeras.tasks.forecast.worker.panel import Panel, mean_known, median_known, or_zero, ratio, shifted

NO_EVENT = -1
LEAST_VARIANCE = 1e-6

_WEEKS_AROUND = (-3, -2, -1, 1, 2, 3)
_LEAST_DEVIATIONS = 3
_MOST_ZEROS = 0.2
"""With a greater share of zeros, the median of a few values says little about their mean."""


class Departures:
    """The difference between each date of each series and the usual value of its weekday.

    `values` is the panel's past less the effects of the known features. The arrays `dates`, `scores`, `weights` and
    `events` have a column for each date of a series. A score is expected to be its weight times its event's share.
    """

    def __init__(self, forecast: Forecast, events: Sequence[Event], panel: Panel, values: np.ndarray) -> None:
        clock, end = forecast.clock, panel.end
        assert clock is not None
        dates = grid.dates_after(clock, panel.last_times, np.arange(1 - end, 1 + forecast.steps))
        self.step_events = _events_on(dates, events, forecast.holidays, max(clock.slot_size // DAY, 1))
        """This numbers the event of each step, so far and ahead."""
        ordinary = np.where(self.step_events[:, :end] == NO_EVENT, values, np.nan)
        around = np.stack([shifted(ordinary, clock.week_steps * weeks) for weeks in _WEEKS_AROUND], axis=2)
        is_sparse = ((panel.past == 0).sum(axis=1) > _MOST_ZEROS * panel.lengths)[:, None]
        medians = median_known(around)
        self.usual = np.where(is_sparse & ~np.isnan(medians), mean_known(around, axis=2), medians)
        self.size = mean_known(np.abs(values))[:, None]
        """In a series that has negative values, an event adds a share of this and not of the usual value."""

        known = ~np.isnan(values - self.usual)
        rows = np.arange(len(values))[:, None]
        days = np.cumsum(np.diff(dates[:, :end], prepend=dates[:, :1]) > 0, axis=1)

        def by_date(amounts: np.ndarray) -> np.ndarray:
            sums = np.bincount((rows * end + days)[known], amounts[known], values.size)
            return sums.reshape(values.shape).astype(np.float64)

        units = by_date(np.where(panel.is_unsigned[:, None], np.maximum(self.usual, 0), self.size))
        typical = mean_known(np.where(units > 0, units, np.nan))[:, None]
        levels = np.where(is_sparse, typical, units) + typical / 2  # Noise grows with the level.
        is_scored = (by_date(known) > 0) & ((units > 0) | is_sparse)
        self.scores = ratio(by_date(values - self.usual), levels * is_scored, np.nan)
        self.weights = ratio(units, levels)
        self.dates, self.events = np.zeros_like(days), np.full_like(days, NO_EVENT)
        self.dates[rows, days], self.events[rows, days] = dates[:, :end], self.step_events[:, :end]

    def estimates(self, count: int) -> Estimates:
        """Return each series' own estimate of the share of each of `count` events."""
        ordinary = np.where(self.events == NO_EVENT, self.scores, np.nan)
        centre = mean_known(ordinary)[:, None]
        variance = np.maximum(mean_known((ordinary - centre) ** 2), LEAST_VARIANCE)[:, None]
        taken = (self.events != NO_EVENT) & ~np.isnan(self.scores)
        cells = (np.arange(len(taken))[:, None] * count + self.events)[taken]
        scores, weights = (self.scores - centre)[taken], self.weights[taken]

        def by_event(amounts: np.ndarray) -> np.ndarray:
            return np.bincount(cells, amounts, len(taken) * count).reshape(-1, count).astype(np.float64)

        times, weight = self._times(count), by_event(weights)
        shares = ratio(by_event(scores), weight)
        # An event whose dates disagree is less certain than the noise of ordinary dates implies.
        variance = np.maximum(variance, ratio(by_event((scores - shares.flat[cells] * weights) ** 2), times - 1))
        return Estimates(shares, ratio(weight**2, times * variance))

    def shares(self, events: Sequence[Event]) -> np.ndarray:
        """Return the share of each step, so far and ahead. A series that shows little gets about the mean of all."""
        own, precisions = self.estimates(len(events))
        means, spreads = np.array([(event.mean, max(event.spread, 1e-6)) for event in events]).T
        # A series that differs from the rest far beyond its own noise is not one of them, and keeps its estimate.
        chance = ratio(_LEAST_DEVIATIONS**2 * (1 + 2 / np.maximum(self._times(len(events)), 1)), precisions, np.inf)
        priors = 1 / np.maximum(spreads**2, (own - means) ** 2 - chance)
        shares = np.pad((own * precisions + means * priors) / (precisions + priors), [(0, 0), (0, 1)])
        return np.take_along_axis(shares, self.step_events, axis=1)

    def _times(self, count: int) -> np.ndarray:
        """Count the dates on which each series has met each of `count` events."""
        rows, dates = np.nonzero((self.events != NO_EVENT) & ~np.isnan(self.scores))
        cells = rows * count + self.events[rows, dates]
        return np.bincount(cells, minlength=len(self.events) * count).reshape(-1, count)


def removed(departures: Departures, shares: np.ndarray, panel: Panel, values: np.ndarray) -> np.ndarray:
    """Return the panel's past without its events. A dip is filled in, since dividing by it would amplify the noise."""
    excess = np.where(shares > 0, values * shares / (1 + np.abs(shares)), shares * or_zero(departures.usual))
    proportional = np.maximum(panel.past - excess, 0)
    return np.where(panel.is_unsigned[:, None], proportional, panel.past - shares * departures.size)


def dates_of(event: Event, holidays: Holidays | None, months: Sequence[int]) -> np.ndarray:
    """Return an event's dates in order. They include all those in the given months."""
    if rule := event.month_day:
        dates = [rule.date(month, rule.days[0]) for month in months]
    else:
        dates = holidays.dates[event.holiday] if holidays and event.holiday else []
    return np.sort(np.array(dates, np.int64)) + event.shift


def months_around(dates: np.ndarray) -> list[int]:
    return [*map(int, np.unique(np.unique(grid.months(dates * DAY))[:, None] + [-1, 0, 1]))]


def _events_on(dates: np.ndarray, events: Sequence[Event], holidays: Holidays | None, span: int) -> np.ndarray:
    """Number the first event that falls in the `span` days from each date."""
    if not events:
        return np.full_like(dates, NO_EVENT)
    distinct = np.unique(dates)
    found, months = np.full_like(distinct, NO_EVENT), months_around(distinct)
    for number, event in reversed([*enumerate(events)]):
        days = dates_of(event, holidays, months)
        found[np.searchsorted(days, distinct) < np.searchsorted(days, distinct + span)] = number
    return np.asarray(found[np.searchsorted(distinct, dates)])
