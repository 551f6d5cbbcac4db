"""The times at which a series can have a value: a regular grid, of which only some slots may be open."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to load a stored model, and lacks `X | None`.
from dataclasses import dataclass, field
from typing import Optional

from pgkeras.tasks.forecast.spec.month_days import WEEKDAYS, MonthDays

INTEGER, TIME, MONTH, WORKING_DAY = "integer", "time", "month", "working day"

SECOND = 10**6
MINUTE, HOUR, DAY, WEEK = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND, 604_800 * SECOND
YEAR = 31_556_952 * SECOND
MAX_SIZE = 2**53
MAX_MONTHS = 1200
SHORTEST_LOCAL_STEP = 5 * MINUTE
"""Shorter steps that never close count in UTC, since an hour of them would swamp a horizon."""

_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "millisecond": 1000}


@dataclass
class Clock:
    """A *step* goes from one open slot to the next. The open slots repeat each week, or each month."""

    unit: str
    size: int = 1
    """This is the length of a slot: in the column's own numbers, in microseconds, or in months."""
    days: list[int] = field(default_factory=list)
    """These are the working days, with 0 for Monday."""
    zone: Optional[str] = None
    """This is the zone on whose wall clock the grid lies, if the column is a timestamptz."""
    hours: list[list[int]] = field(default_factory=list)
    """These are the opening hours, as half-open ranges of the week's slots from Monday.

    If it is empty, every slot is open.
    """
    phase: int = 0
    """This is the time of a day's first slot, if there are opening hours."""
    month_days: Optional[MonthDays] = None
    """These are the dates of a monthly step. If it is None, each series keeps its own day of the month."""

    def __str__(self) -> str:
        if self.unit == INTEGER:
            return str(self.size)
        if self.unit == WORKING_DAY:
            days_off = [name for number, name in enumerate(WEEKDAYS) if number not in self.days]
            return f"1 working day (no {' or '.join(days_off)})"
        if self.hours:
            return f"{self.spacing} ({self._opening_hours()})"
        return f"{self.spacing} ({self.month_days})" if self.month_days else self.spacing

    @property
    def spacing(self) -> str:
        """Return the time between two steps of an open stretch, in words."""
        if self.month_days and len(self.month_days.days) > 1:
            return f"1/{len(self.month_days.days)} month"
        units = {"year": 12, "month": 1} if self.unit == MONTH else {**_UNITS, "microsecond": 1}
        length = self.slot_size
        name, count = next((name, length // size) for name, size in units.items() if length % size == 0)
        return f"{count} {name}{'' if count == 1 else 's'}"

    @property
    def slot_size(self) -> int:
        return DAY if self.unit == WORKING_DAY else self.size

    @property
    def can_close(self) -> bool:
        """Return whether a day is a whole number of slots, so that the same ones can be closed each week."""
        return self.unit in (TIME, WORKING_DAY) and self.slot_size >= MINUTE and DAY % self.slot_size == 0

    @property
    def open_slots(self) -> list[int]:
        """Return the open slots of the week, from Monday. The list is empty if none is closed."""
        return sorted(self.days) or [slot for start, stop in self.hours for slot in range(start, stop)]

    @property
    def week_steps(self) -> int:
        """Return the number of steps in a week. It is 0 unless the steps are days, parts of a day or weeks."""
        if self.can_close or (self.unit, self.size) == (TIME, WEEK):
            return len(self.open_slots) or WEEK // self.size
        return 0

    @property
    def hour_steps(self) -> int:
        """Return the steps that a change to or from summer time skips or repeats.

        Other clocks keep their times of day.
        """
        changes = self.unit == TIME and not self.hours and self.zone not in (None, "UTC") and HOUR % self.size == 0
        return HOUR // self.size if changes else 0

    @property
    def calendar_seasons(self) -> list[int]:
        """Return the hour, the day, the week, the month and the year, in steps, as far as a series could show them."""
        if self.unit == INTEGER:
            return []
        if self.unit == WORKING_DAY:
            seasons = [len(self.days), round(len(self.days) * YEAR / WEEK)]
        elif self.unit == MONTH:
            each_month = len(self.month_days.days) if self.month_days else 1
            seasons = [each_month, 12 * each_month // self.size] if 12 % self.size == 0 else []
        elif self.hours:
            day_lengths = {len(slots) for slots in self._slots_by_day() if slots}
            seasons = [*(day_lengths if len(day_lengths) == 1 else []), len(self.open_slots)]
        else:
            spans = [HOUR, DAY, WEEK] if self.size < SHORTEST_LOCAL_STEP else [DAY, WEEK]
            seasons = [span // self.size for span in spans if span % self.size == 0]
            seasons += [round(YEAR / self.size)] if self.size >= DAY else []
        return sorted({steps for steps in seasons if steps > 1})

    def is_sound(self) -> bool:
        if (self.days and self.unit != WORKING_DAY) or (self.hours and self.unit != TIME):
            return False
        if self.month_days and not (self.unit == MONTH and self.month_days.is_sound(self.size)):
            return False
        if self.unit == WORKING_DAY:
            return self.size == 1 and 1 < len(set(self.days)) == len(self.days) < 7 and set(self.days) <= set(range(7))
        if self.unit not in (INTEGER, TIME, MONTH) or not 0 < self.size <= MAX_SIZE:
            return False
        if self.hours:
            ends = [-1, *(end for each in self.hours for end in each), WEEK // self.size + 1]
            are_ranges = all(len(each) == 2 for each in self.hours) and ends == sorted(set(ends))
            return are_ranges and self.can_close and 0 <= self.phase < self.size
        return (self.unit != MONTH or self.size <= MAX_MONTHS) and self.hour_steps <= HOUR // SHORTEST_LOCAL_STEP

    def _slots_by_day(self) -> list[list[int]]:
        per_day, slots = DAY // self.size, self.open_slots
        return [[slot % per_day for slot in slots if slot // per_day == day] for day in range(7)]

    def _opening_hours(self) -> str:
        days = [slots for slots in self._slots_by_day() if slots]
        times = [slot * self.size + self.phase for slots in days for slot in slots]
        first, last = (f"{time // HOUR:02}:{time % HOUR // MINUTE:02}" for time in (min(times), max(times)))
        return f"{len(times)} a week, on {len(days)} day{'s' * (len(days) > 1)} from {first} to {last}"
