"""The regular grid that the times of a series lie on."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to load a stored model, and lacks `X | None`.
from dataclasses import dataclass, field
from typing import Optional

INTEGER, TIME, MONTH, WORKING_DAY = "integer", "time", "month", "working day"

SECOND = 10**6
MINUTE, HOUR, DAY, WEEK = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND, 604_800 * SECOND
YEAR = 31_556_952 * SECOND
MAX_SIZE = 2**53
MAX_MONTHS = 1200
SHORTEST_LOCAL_STEP = 5 * MINUTE
"""Shorter steps count in UTC, since an hour of them would swamp a horizon."""

_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "millisecond": 1000}
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass
class Clock:
    unit: str
    size: int = 1
    """Of a step: in the column's own numbers, in microseconds, or in months."""
    days: list[int] = field(default_factory=list)
    """The working days, with 0 for Monday."""
    zone: Optional[str] = None
    """For a timestamptz: the zone on whose wall clock the grid lies."""

    def __str__(self) -> str:
        if self.unit == INTEGER:
            return str(self.size)
        if self.unit == WORKING_DAY:
            days_off = [name for number, name in enumerate(DAYS) if number not in self.days]
            return f"1 working day (no {' or '.join(days_off)})"
        units = {"year": 12, "month": 1} if self.unit == MONTH else {**_UNITS, "microsecond": 1}
        name, count = next((name, self.size // size) for name, size in units.items() if self.size % size == 0)
        return f"{count} {name}{'' if count == 1 else 's'}"

    @property
    def hour_steps(self) -> int:
        """The steps that a change of the clocks skips or repeats. Longer steps just keep their time of day."""
        changes = self.unit == TIME and self.zone not in (None, "UTC") and HOUR % self.size == 0
        return HOUR // self.size if changes else 0

    @property
    def calendar_seasons(self) -> list[int]:
        """The hour, the day, the week and the year, in steps, as far as a series could show them."""
        if self.unit == WORKING_DAY:
            return [len(self.days), round(len(self.days) * YEAR / WEEK)]
        if self.unit == MONTH:
            return [12 // self.size] if 12 % self.size == 0 and self.size < 12 else []
        if self.unit == INTEGER:
            return []
        spans = [HOUR, DAY, WEEK] if self.size < SHORTEST_LOCAL_STEP else [DAY, WEEK]
        whole = [span // self.size for span in spans if span % self.size == 0]
        yearly = [round(YEAR / self.size)] if self.size >= DAY else []
        return [steps for steps in whole + yearly if steps > 1]

    def is_sound(self) -> bool:
        if self.unit == WORKING_DAY:
            return self.size == 1 and 1 < len(set(self.days)) == len(self.days) < 7 and set(self.days) <= set(range(7))
        if self.unit not in (INTEGER, TIME, MONTH) or not 0 < self.size <= MAX_SIZE:
            return False
        return (self.unit != MONTH or self.size <= MAX_MONTHS) and self.hour_steps <= HOUR // SHORTEST_LOCAL_STEP
