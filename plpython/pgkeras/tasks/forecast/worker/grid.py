"""Converting times to steps of a clock, and back. A time is an integer, or a number of microseconds since 2000.

Each kind of clock numbers its open slots with *ticks*. A step is a fixed number of ticks, which is the clock's stride.
"""

from __future__ import annotations

import numpy as np

from pgkeras.tasks.forecast.spec.clock import DAY, HOUR, INTEGER, MONTH, TIME, WEEK, WORKING_DAY, Clock
from pgkeras.tasks.forecast.spec.month_days import EPOCH, MonthDays

_EPOCH_DAY, _EPOCH_MONTH = np.datetime64(EPOCH, "D"), np.datetime64(EPOCH, "M")


def places(clock: Clock, times: np.ndarray) -> np.ndarray:
    """Return the number of steps from the epoch to each time."""
    return _ticks(clock, times) // _stride(clock)


def steps_from(clock: Clock, anchors: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Count the steps from the anchors, rounded so that each series keeps its phase and a late row does no harm."""
    stride = _stride(clock)
    return np.asarray((_ticks(clock, times) - _ticks(clock, anchors) + stride // 2) // stride)


def times_after(clock: Clock, anchors: np.ndarray, days_of_series: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the times that lie `steps` after the anchors, with a row for each anchor.

    `days_of_series` has each series' day of the month. A month that lacks that day gets its last.
    """
    anchors = anchors[:, None]
    if clock.unit == MONTH:
        if clock.month_days:
            dates = _dates_of_ticks(clock.month_days, _ticks(clock, anchors) + steps * clock.size)
        else:
            later = months(anchors) + steps * clock.size
            dates = np.minimum(_first_dates(later) + days_of_series[:, None], _first_dates(later + 1)) - 1
        return np.asarray(dates * DAY + anchors % DAY)
    if open_slots := clock.open_slots:
        weeks, ranks = np.divmod(_ticks(clock, anchors) + steps + _epoch_rank(clock), len(open_slots))
        steps = weeks * (WEEK // clock.slot_size) + np.array(open_slots)[ranks] - slots(clock, anchors)
    return np.asarray(anchors + steps * clock.slot_size)


def slots(clock: Clock, times: np.ndarray) -> np.ndarray:
    """Number the slots, open or closed, from the Monday before the epoch."""
    size = clock.slot_size
    nearest = times if size == DAY else times - clock.phase + size // 2
    return np.asarray((nearest + EPOCH.weekday() * DAY) // size)


def is_open(clock: Clock, times: np.ndarray) -> np.ndarray:
    """Return whether each time lies in an open slot, for a clock that has closed ones."""
    return np.isin(slots(clock, times) % (WEEK // clock.slot_size), clock.open_slots)


def dates_of(clock: Clock, numbers: np.ndarray) -> np.ndarray:
    """Return the dates, as datetime64, of some `places` of a clock whose step is a day or a working day."""
    epochs = np.zeros(len(numbers), np.int64)
    return np.asarray(_EPOCH_DAY + (times_after(clock, epochs, epochs, numbers) // DAY).astype("m8[D]"))


def dates_after(clock: Clock, anchors: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return the dates of `times_after`, in days since 2000, for a clock that does not count months."""
    early = slack(clock) if clock.slot_size < DAY else 0  # The reading for midnight may come just before it.
    return np.asarray((times_after(clock, anchors, anchors, steps) + early) // DAY)


def slack(clock: Clock) -> int:
    """Return how much later than another's a series' row may come within the same step."""
    return 0 if clock.unit == INTEGER else clock.size // 8 if clock.unit == TIME else DAY // 2


def months(times: np.ndarray, is_zoned: bool = False) -> np.ndarray:
    """Return the month of each time.

    Seen from another zone, midnight on the first may fall just before it in summer.
    """
    dates = _EPOCH_DAY + ((times + 2 * HOUR * is_zoned) // DAY).astype("m8[D]")
    return np.asarray((dates.astype("M8[M]") - _EPOCH_MONTH).astype(np.int64))


def days_of_month(times: np.ndarray) -> np.ndarray:
    return np.asarray(times // DAY - _first_dates(months(times)) + 1)


def is_month_end(times: np.ndarray) -> np.ndarray:
    return np.asarray(days_of_month(times + DAY) == 1)


def spelt(time: int, time_type: str) -> str:
    if time_type == "integer":
        return str(time)
    text = str(_EPOCH_DAY + np.timedelta64(time, "us")).replace("T", " ").removesuffix(".000000")
    return {"date": text.partition(" ")[0], "timestamptz": f"{text}+00"}.get(time_type, text)


def _stride(clock: Clock) -> int:
    return 1 if clock.unit == WORKING_DAY or clock.hours else clock.size


def _ticks(clock: Clock, times: np.ndarray) -> np.ndarray:
    """Number the open slots at these times.

    A time in a closed slot of the week gets the number of the next open slot.
    """
    if clock.month_days:
        return _nearest_ticks(clock.month_days, times)
    if clock.unit == MONTH:
        return months(times, clock.zone is not None)
    if open_slots := clock.open_slots:
        weeks, within = np.divmod(slots(clock, times), WEEK // clock.slot_size)
        return np.asarray(weeks * len(open_slots) + np.searchsorted(open_slots, within) - _epoch_rank(clock))
    return times


def _epoch_rank(clock: Clock) -> int:
    """Count the open slots of the epoch's week that come before the epoch."""
    return int(np.searchsorted(clock.open_slots, EPOCH.weekday() * DAY // clock.slot_size))


def _nearest_ticks(rule: MonthDays, times: np.ndarray) -> np.ndarray:
    """Number each time by the nearest of the rule's dates, since a holiday may have moved a row by some days."""
    count = len(rule.days)
    ticks = np.unique(np.unique(months(times))[:, None] * count + np.arange(-count, 2 * count))
    dates = _dates_of_ticks(rule, ticks)
    return np.asarray(ticks[np.searchsorted((dates[:-1] + dates[1:]) / 2, times // DAY)])


def _dates_of_ticks(rule: MonthDays, ticks: np.ndarray) -> np.ndarray:
    distinct, count = np.unique(ticks), len(rule.days)
    dates = np.array([rule.date(tick // count, rule.days[tick % count]) for tick in distinct.tolist()], np.int64)
    return np.asarray(dates[np.searchsorted(distinct, ticks)])


def _first_dates(month_numbers: np.ndarray) -> np.ndarray:
    return np.asarray(((_EPOCH_MONTH + month_numbers.astype("m8[M]")).astype("M8[D]") - _EPOCH_DAY).astype(np.int64))
