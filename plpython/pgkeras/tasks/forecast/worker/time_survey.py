"""The passes that measure the times of some series: the gaps between rows, and the use of the week's slots."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np

from pgkeras.protocol import Payload
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.passes import Measured
from pgkeras.tasks.forecast.spec.clock import DAY, SECOND, WEEK, YEAR
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.spec.messages import Gaps, Slot, SlotSurvey, TimeSurvey
from pgkeras.tasks.forecast.worker import grid, holiday_dates
from pgkeras.tasks.forecast.worker.panel import or_zero
from pgkeras.tasks.forecast.worker.reading import Records, Rows

_COMMONEST_GAPS = 100
_LEVELS = 101
_MONTH_SLACK = 5 * DAY
_SEVERAL_DAYS = 5 * DAY
_LATEST_DATES = 180
_REGULAR_SHARE = 0.15
"""A series uses a slot regularly if it has this share of the values that its fullest slot has."""
_RECENT_WEEKS, _RECENT_VALUES = 4, 3
"""A series also uses a slot regularly if it has had so many values there in its last weeks."""


class TimesPass:
    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        self._reports: list[TimeSurvey] = []

    def feed(self, buffer: Payload, name: str | None) -> None:
        rows = Rows(self._forecast, Records(self._forecast, buffer))
        known = ~np.isnan(rows.values)
        counts = np.bincount(rows.owners, known)
        means = np.bincount(rows.owners, or_zero(rows.values) / np.maximum(counts, 1)[rows.owners])[counts > 0]
        readings = [rows.walls, rows.times] if self._forecast.time_type == "timestamptz" else [rows.times]
        gaps = [_gaps(times, rows.follows, self._forecast.time_type) for times in readings]
        negatives = int((rows.values < 0).sum())
        latest, levels = [int(rows.times[known].max())] if known.any() else [], means[:_LEVELS].tolist()
        zeros = int((rows.values == 0).sum())
        self._reports.append(TimeSurvey(len(rows), int(known.sum()), negatives, latest, levels, gaps, zeros))

    def finish(self) -> Measured:
        """Return a report for each buffer."""
        last = max(self._reports, key=lambda report: report.latest, default=None)
        if self._forecast.holidays and last and last.latest:
            last.holidays = holiday_dates.looked_up(self._forecast.holidays.place, last.latest[0])
        return Measured([codec.to_header(report) for report in self._reports])


class SlotsPass:
    def __init__(self, forecast: Forecast) -> None:
        assert forecast.clock is not None
        self._forecast, self._clock = forecast, forecast.clock
        self._week = WEEK // forecast.clock.size
        self._values, self._chances, self._cycles = np.zeros((3, self._week), np.int64)
        self._is_regular = np.zeros(self._week, bool)

    def feed(self, buffer: Payload, name: str | None) -> None:
        rows, week = Rows(self._forecast, Records(self._forecast, buffer)), self._week
        known = ~np.isnan(rows.values)
        if not known.any():
            return
        _, starts, owners = np.unique(rows.owners[known], return_index=True, return_inverse=True)
        slots = grid.slots(self._clock, rows.walls[known])
        firsts, lasts = np.minimum.reduceat(slots, starts), np.maximum.reduceat(slots, starts)
        self._values += np.bincount(slots % week, minlength=week)
        self._chances += _covering(firsts, lasts, week)
        longest = np.argmax(lasts - firsts, keepdims=True)
        self._cycles = np.maximum(self._cycles, _covering(firsts[longest], lasts[longest], week))

        cells = owners * week + slots % week
        used, counts = np.unique_counts(cells)
        fullest = np.maximum.reduceat(counts, np.searchsorted(used, np.arange(len(starts)) * week))
        self._is_regular[used[counts >= _REGULAR_SHARE * fullest[used // week]] % week] = True
        used, counts = np.unique_counts(cells[slots > lasts[owners] - _RECENT_WEEKS * week])
        self._is_regular[used[counts >= _RECENT_VALUES] % week] = True

    def finish(self) -> Measured:
        fields = (each.tolist() for each in (self._values, self._chances, self._cycles, self._is_regular))
        return Measured([codec.to_header(SlotSurvey([*map(Slot, *fields)]))])


def _covering(firsts: np.ndarray, lasts: np.ndarray, week: int) -> np.ndarray:
    """Count how often each slot of the week lies in the ranges from `firsts` to `lasts`."""
    changes = np.bincount(firsts % week, minlength=week) - np.bincount((lasts + 1) % week, minlength=week)
    return np.asarray(((lasts + 1) // week - firsts // week).sum() + np.cumsum(changes))


def _gaps(times: np.ndarray, follows: np.ndarray, time_type: str) -> Gaps:
    later, earlier = times[follows], times[follows - 1]
    gaps = later - earlier
    divisor = math.gcd(*np.unique(gaps).tolist())
    if time_type == "integer":
        return Gaps(_commonest(gaps), len(gaps), divisor, {}, 0, 0, 0, [])

    far = gaps >= 24 * DAY
    later, earlier, is_zoned = later[far], earlier[far], time_type == "timestamptz"
    months = grid.months(later, is_zoned) - grid.months(earlier, is_zoned)
    is_monthly = (months > 0) & (np.abs(gaps[far] - months * (YEAR // 12)) <= _MONTH_SLACK)
    same_day = (
        (grid.days_of_month(later) == grid.days_of_month(earlier))
        | grid.is_month_end(later)
        | grid.is_month_end(earlier)
    )
    same_day &= is_monthly & (gaps[far] % DAY == 0)
    is_sparse = (gaps >= _SEVERAL_DAYS).sum() > len(gaps) / 2
    rounded = np.where(gaps > 10 * SECOND, (gaps + SECOND // 2) // SECOND * SECOND, gaps)
    return Gaps(
        counts=_commonest(rounded[rounded > 0]),
        total=len(gaps),
        divisor=divisor,
        months=_commonest(months[is_monthly]),
        same_day=int(same_day.sum()),
        midnights=int((times % DAY == 0).sum()),
        last=int(times.max()),
        dates=np.unique(times // DAY)[-_LATEST_DATES:].tolist() if is_sparse else [],
    )


def _commonest(numbers: np.ndarray) -> dict[str, int]:
    values, counts = np.unique_counts(numbers)
    return dict(
        Counter(dict(zip(map(str, values.tolist()), counts.tolist(), strict=True))).most_common(_COMMONEST_GAPS)
    )
