"""Dates on which series may differ from their usual week: holidays, and days of the month."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to load a stored model, and lacks `X | None`.
from dataclasses import dataclass, field
from typing import Optional

from pgkeras.tasks.forecast.spec.month_days import MonthDays

MAX_EVENTS = 400
MAX_SHIFT = 3

_FARTHEST_DATE = 3_000_000


@dataclass
class Holidays:
    """The public holidays of a place, as they were known at the fit. A date is a number of days since 2000."""

    place: str
    dates: dict[str, list[int]] = field(default_factory=dict)
    """These are the dates of each holiday, by its name."""
    last_year: int = 0

    @property
    def all_dates(self) -> list[int]:
        return sorted({date for dates in self.dates.values() for date in dates})

    def is_sound(self) -> bool:
        return 0 <= self.last_year <= 9999 and all(abs(date) < _FARTHEST_DATE for date in self.all_dates)


@dataclass
class Event:
    """A holiday or a day of the month, or the date that lies `shift` days after it."""

    holiday: Optional[str] = None
    month_day: Optional[MonthDays] = None
    shift: int = 0
    mean: float = 0
    spread: float = 10
    """The event adds a share to a series' usual value. These two give its mean and its deviation over the series."""

    def __str__(self) -> str:
        name = self.holiday or str(self.month_day)
        days = "the day" if abs(self.shift) == 1 else f"{abs(self.shift)} days"
        return f"{days} {'before' if self.shift < 0 else 'after'} {name}" if self.shift else name

    def is_sound(self, holidays: Optional[Holidays]) -> bool:
        if self.month_day is None:
            has_dates = holidays is not None and self.holiday in holidays.dates
        else:
            has_dates = self.holiday is None and self.month_day.is_sound(1)
        return has_dates and abs(self.shift) <= MAX_SHIFT and 0 < self.spread <= 1e6 and abs(self.mean) <= 1e6
