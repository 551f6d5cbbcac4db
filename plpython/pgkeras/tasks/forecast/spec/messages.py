"""The totals that come back from a forecaster's passes. All of them add up across shards."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to read a message, and lacks `X | None`.
from dataclasses import dataclass, field
from typing import Any, Optional

from pgkeras.spec.messages.codec import Message
from pgkeras.tasks.forecast.spec.events import Event, Holidays

BLENDS = [
    [network / 10, (10 - network - naive) / 10, naive / 10]
    for naive in (0, 1, 3, 5, 7, 10)
    for network in range(11 - naive)
]
"""Validation compares these shares of the three methods."""
STRETCH_EDGES = [0.02 * 1.04**step for step in range(200)]
"""Validation counts the stretch that each true value needed, in bins that end at these edges."""
LEAST_RISES = 4
"""A series with fewer rises is a level that has been changed, and no running total."""

_MOST_CLOSED_SHARE = 0.02
_MOST_CHANCE = 0.002


def is_closure(steps: Any, zeros: Any, amount: Any, other_steps: Any, other_zeros: Any, other_amount: Any) -> Any:
    """Return whether values are zero in some state, or nearly so, more often than chance explains.

    The arguments count the steps and their zeros and add up their sizes, first in the state and then outside it. They
    may be numbers or numpy arrays.
    """
    is_idle = amount * other_steps < _MOST_CLOSED_SHARE * other_amount * steps
    return is_idle & (((other_zeros + 1) / (other_steps + 2)) ** zeros < _MOST_CHANCE)


@dataclass
class Backtest(Message):
    series: int
    skipped: int
    """This counts the series that are too short."""
    seen: int
    """This counts the series that end no later than the values of the fit did."""
    sums: dict[str, float]
    counts: dict[str, float]
    """A metric is its sum over its count."""
    blend_errors: list[float]
    """Validation adds up the windows' scaled errors for each of BLENDS."""
    stretches: list[list[int]]
    """Validation fills the bins of STRETCH_EDGES, and one beyond them, for both rows of Forecast.stretches."""


@dataclass
class Gaps(Message):
    """The gaps between successive rows of each series, on the wall clock or in UTC."""

    counts: dict[str, int]
    """This counts how often each of the commonest gaps occurs."""
    total: int
    divisor: int
    """This is the greatest common divisor of the gaps."""
    months: dict[str, int]
    """This counts the gaps that are about a whole number of months, by that number."""
    same_day: int
    """This counts the monthly gaps that keep the day and the time, or go from one month's end to another's."""
    midnights: int
    """This is the number of rows at midnight."""
    last: int
    """This is the time of the last row."""
    dates: list[int]
    """These are the latest distinct dates, in days since 2000, if the rows are usually several days apart."""


@dataclass
class TimeSurvey(Message):
    series: int
    values: int
    """This is the number of rows that have a target."""
    negatives: int
    latest: list[int]
    """This is the time of the last value, if there is one."""
    levels: list[float]
    """These are the means of some series."""
    readings: list[Gaps]
    """These are the gaps on the wall clock, and then those in UTC if the times have a zone."""
    zeros: int
    holidays: Optional[Holidays] = None
    """These are the holidays around the shard's last value. Only the report that has that value carries them."""


@dataclass
class Slot(Message):
    """How the series use one slot of the week."""

    values: int
    chances: int
    """This counts how often the slot came between a series' first value and its last, summed over the series."""
    cycles: int
    """This is the greatest such count of any one series."""
    is_regular: bool
    """This says whether some series has a value there about as often as in its other slots, or has had lately."""


@dataclass
class SlotSurvey(Message):
    slots: list[Slot]


@dataclass
class Likeness(Message):
    """The autocorrelation of the detrended series at the lag of one cycle."""

    period: int
    within: int
    """This is the season that was removed first, or 1."""
    correlation: float
    """This is the correlation multiplied by `pairs`, so that it adds up across shards."""
    pairs: float
    """This counts the independent pairs of values."""


@dataclass
class ValueSurvey(Message):
    steps: int
    """This counts the steps that have a value, or were filled."""
    gaps: int
    longest: int
    likenesses: list[Likeness]
    moments: list[list[float]]
    """Each signal has a row.

    It holds the number of series that show the signal, and the sums of their slopes' precisions times slope^0, ^1 and
    ^2.
    """
    outliers: int = 0
    outlier_series: str = ""
    """This names one series that has an outlier, for a message."""
    month_events: list[Event] = field(default_factory=list)
    event_moments: list[list[float]] = field(default_factory=list)
    """These are the same sums as `moments`, for each event."""
    doubtful_breaks: int = 0
    """This counts the steps that break the pattern of gaps, in the series whose values look like sales."""
    doubtful_share: float = 0
    doubtful_series: str = ""
    """These two give the greatest share of gaps that may be zeros in one series, and the name of that series."""
    yearly_misfits: list[float] = field(default_factory=list)
    """For each series of two years or more, this compares its changes over a year with those over half a year."""
    rises: int = 0
    falls: int = 0
    """These two count the changes from one value to the next."""
    state_tallies: list[list[float]] = field(default_factory=list)
    """Each state of the signals has a row with the arguments of `is_closure`."""
