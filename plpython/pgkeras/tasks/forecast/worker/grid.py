"""Times to steps of a clock, and steps to times. A time is an integer, or microseconds since 2000."""

from __future__ import annotations

import numpy as np

from pgkeras.tasks.forecast.spec.clock import DAY, HOUR, INTEGER, MONTH, TIME, WORKING_DAY, Clock

_EPOCH_DAY, _EPOCH_MONTH = np.datetime64("2000-01-01"), np.datetime64("2000-01")
_SATURDAY = 5
"""The epoch's day of the week."""


def places(clock: Clock, times: np.ndarray) -> np.ndarray:
    """On the calendar, in steps."""
    if clock.unit == WORKING_DAY:
        return np.asarray(np.busday_count(_EPOCH_DAY, _dates(times), _week_mask(clock)))
    return (months(times, clock.zone is not None) if clock.unit == MONTH else times) // clock.size


def steps_from(clock: Clock, anchors: np.ndarray, times: np.ndarray) -> np.ndarray:
    """To the nearest step, so that each series keeps its own phase and a late reading does no harm."""
    if clock.unit == WORKING_DAY:
        return np.asarray(places(clock, times) - places(clock, anchors))
    if clock.unit == MONTH:
        anchors, times = (months(each, clock.zone is not None) for each in (anchors, times))
    return np.asarray((times - anchors + clock.size // 2) // clock.size)


def times_after(clock: Clock, anchors: np.ndarray, month_days: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(anchors, steps). A month that lacks a series' day gets its last."""
    anchors = anchors[:, None]
    if clock.unit == WORKING_DAY:
        dates = np.busday_offset(_dates(anchors), steps, "backward", _week_mask(clock))
        days = (dates - _EPOCH_DAY).astype(np.int64)
    elif clock.unit == MONTH:
        later = months(anchors) + steps * clock.size
        days = np.minimum(_first_days(later) + month_days[:, None], _first_days(later + 1)) - 1
    else:
        return np.asarray(anchors + steps * clock.size)
    return np.asarray(days * DAY + anchors % DAY)


def slack(clock: Clock) -> int:
    """Return how much later than another's a series' row may come within the same step."""
    return clock.size // 8 if clock.unit == TIME else 0 if clock.unit == INTEGER else DAY // 2


def months(times: np.ndarray, is_zoned: bool = False) -> np.ndarray:
    """Seen from another zone, midnight on the first may fall just before it in summer only."""
    return np.asarray((_dates(times + 2 * HOUR * is_zoned).astype("M8[M]") - _EPOCH_MONTH).astype(np.int64))


def days_of_month(times: np.ndarray) -> np.ndarray:
    return np.asarray(times // DAY - _first_days(months(times)) + 1)


def is_month_end(times: np.ndarray) -> np.ndarray:
    return np.asarray(days_of_month(times + DAY) == 1)


def weekdays(times: np.ndarray) -> np.ndarray:
    return np.asarray((times // DAY + _SATURDAY) % 7)


def spelt(time: int, time_type: str) -> str:
    if time_type == "integer":
        return str(time)
    text = str(_EPOCH_DAY + np.timedelta64(time, "us")).replace("T", " ").removesuffix(".000000")
    return {"date": text.partition(" ")[0], "timestamptz": f"{text}+00"}.get(time_type, text)


def _dates(times: np.ndarray) -> np.ndarray:
    return np.asarray(_EPOCH_DAY + (times // DAY).astype("m8[D]"))


def _first_days(month_numbers: np.ndarray) -> np.ndarray:
    return np.asarray(((_EPOCH_MONTH + month_numbers.astype("m8[M]")).astype("M8[D]") - _EPOCH_DAY).astype(np.int64))


def _week_mask(clock: Clock) -> list[int]:
    return [int(day in clock.days) for day in range(7)]
