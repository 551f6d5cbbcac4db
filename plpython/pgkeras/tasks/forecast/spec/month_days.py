"""Dates that come each month, such as the 1st and the 15th, the last working day or the third Friday.

A date is a number of days since 2000-01-01, and a month is a number of months since then.
"""

from __future__ import annotations

import datetime
import functools
from dataclasses import dataclass, field

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
EPOCH = datetime.date(2000, 1, 1)
LAST_DAY = 31
MAX_DAYS = 3
PRECEDING, FOLLOWING = -1, 1
USUAL_DAYS_FIRST = sorted(range(1, LAST_DAY + 1), key=lambda day: day not in (1, 15, LAST_DAY))
"""Where two days of the month explain the same dates, the one that comes first here is chosen."""

_LONGEST_ROLL = 14
_CYCLE_MONTHS, _CYCLE_DAYS = 4800, 146_097
"""The Gregorian calendar repeats every 400 years."""


@dataclass
class MonthDays:
    """Days of the month, each of which *rolls* to the nearest earlier or later date that is a business day."""

    days: list[int]
    """A month that lacks one of these days has its last day in its place."""
    roll: int = 0
    weekdays: list[int] = field(default_factory=lambda: [*range(7)])
    """These are the business days of the week, with 0 for Monday."""
    holidays: list[int] = field(default_factory=list)
    """These are other dates that are not business days."""

    def __str__(self) -> str:
        days = " and ".join("the last day" if day == LAST_DAY else f"day {day}" for day in self.days)
        if not self.roll:
            return days
        allowed = WEEKDAYS[self.weekdays[0]] if len(self.weekdays) == 1 else "working day"
        return f"{days}, or the {allowed} {'before' if self.roll == PRECEDING else 'after'}"

    def date(self, month: int, day: int) -> int:
        date = min(_first_date(month) + day, _first_date(month + 1)) - 1
        for _ in range(_LONGEST_ROLL):
            if (date + EPOCH.weekday()) % 7 in self.weekdays and date not in self._holidays:
                break
            date += self.roll
        return date

    def is_sound(self, months_in_step: int) -> bool:
        return (
            1 <= len(self.days) <= (MAX_DAYS if months_in_step == 1 else 1)
            and self.days == sorted(set(self.days) & set(range(1, LAST_DAY + 1)))
            and self.roll in (PRECEDING, 0, FOLLOWING)
            and self.weekdays == sorted(set(self.weekdays) & set(range(7))) != []
        )

    @functools.cached_property
    def _holidays(self) -> frozenset[int]:
        return frozenset(self.holidays)


@functools.lru_cache(maxsize=4096)
def _first_date(month: int) -> int:
    cycles, month = divmod(month, _CYCLE_MONTHS)
    return cycles * _CYCLE_DAYS + (datetime.date(EPOCH.year + month // 12, month % 12 + 1, 1) - EPOCH).days
