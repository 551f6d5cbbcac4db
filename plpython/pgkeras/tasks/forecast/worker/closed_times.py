"""Finding the times at which one series is closed while the clock is open, such as a shop's Sundays or holidays."""

from __future__ import annotations

import numpy as np

from pgkeras.tasks.forecast.spec.clock import Clock
from pgkeras.tasks.forecast.spec.events import Holidays

_LEAST_WEEKS, _MOST_WEEKS = 3, 8
_LEAST_FULLNESS = 0.85
"""In a series with more gaps than this allows, an empty slot may be chance."""
_LEAST_CLOSED = 0.75
_LEAST_HOLIDAYS = 2
_DATES = 2**32
"""A series' number times this, plus a date, is a key for both."""


class Habits:
    """When each series has values.

    `owners` and `steps` have each value's series and step, and a series ends at step 0.
    """

    def __init__(self, clock: Clock, owners: np.ndarray, steps: np.ndarray, lengths: np.ndarray) -> None:
        week, count = clock.week_steps, len(lengths)
        weeks = np.minimum(lengths // week, _MOST_WEEKS)
        is_recent = steps > -week * weeks[owners]
        used, values = np.unique_counts(owners[is_recent] * week + steps[is_recent] % week)
        # A slot with a value in only one of many weeks is an exception, such as a Sunday before Christmas.
        is_open = values > weeks[used // week] // _MOST_WEEKS
        used, values = used[is_open], values[is_open]
        chances = weeks * np.bincount(used // week, minlength=count)
        is_full = (np.bincount(used // week, values, count) >= _LEAST_FULLNESS * chances) & (chances > 0)
        self._is_regular = (is_full & (weeks >= _LEAST_WEEKS))[:, None]
        self._week, self._used, self._owners, self._series = week, used, owners, np.arange(count)[:, None]

    def closed_slots(self, horizon: int) -> np.ndarray:
        """Mark the steps ahead whose slot of the week a series has lately left empty."""
        ahead = self._series * self._week + np.arange(1, horizon + 1) % self._week
        return np.asarray(~np.isin(ahead, self._used) & self._is_regular)

    def closed_holidays(self, holidays: Holidays, dates: np.ndarray, ahead: np.ndarray) -> np.ndarray:
        """Mark the dates `ahead` that are holidays on which a series has had no value. `dates` has those of the values.

        A holiday that a series has not yet met is closed if nearly all the others were.
        """
        keys = np.unique(self._owners * _DATES + dates)

        def tally(days: list[int]) -> tuple[np.ndarray, np.ndarray]:
            """Count the holidays for which the same weekday is open on both sides, and those that have no value."""
            wanted = self._series * _DATES + np.array(days, np.int64)
            before, has_value, after = (np.isin(wanted + shift, keys) for shift in (-7, 0, 7))
            after |= np.isin(wanted + 14, keys)
            before |= np.isin(wanted - 14, keys)
            met = before & after
            return met.sum(axis=1, keepdims=True), (met & ~has_value).sum(axis=1, keepdims=True)

        met, missed = tally(holidays.all_dates)
        usually = (met >= _LEAST_HOLIDAYS) & (missed >= _LEAST_CLOSED * met)
        is_closed = np.zeros(ahead.shape, bool)
        for days in holidays.dates.values():
            if (is_holiday := np.isin(ahead, days)).any():
                met, missed = tally(days)
                is_closed |= is_holiday & np.where(met > 0, missed >= _LEAST_CLOSED * met, usually)
        return np.asarray(is_closed & self._is_regular)
