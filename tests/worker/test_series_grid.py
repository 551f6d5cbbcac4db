"""The arithmetic of clocks, against pandas' calendars. It needs no server."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pgkeras.tasks.forecast.spec.clock import HOUR, MONTH, TIME, WORKING_DAY, Clock
from pgkeras.tasks.forecast.spec.month_days import FOLLOWING, PRECEDING, MonthDays
from pgkeras.tasks.forecast.worker import grid

WEEKDAYS = [0, 1, 2, 3, 4]
OFFICE = Clock(TIME, HOUR, hours=[[24 * day + 9, 24 * day + 17] for day in WEEKDAYS])
LAST_WORKING_DAY = Clock(MONTH, month_days=MonthDays([31], PRECEDING, WEEKDAYS))


@pytest.mark.parametrize("start", ["1899-11-06 09:00", "1999-12-20 09:00", "2024-02-05 09:00"])
@pytest.mark.parametrize(
    ("clock", "frequency"),
    [
        (Clock(WORKING_DAY, days=WEEKDAYS), "B"),
        (Clock(WORKING_DAY, days=[0, 3, 6]), pd.offsets.CustomBusinessDay(weekmask="Mon Thu Sun")),
        (OFFICE, "bh"),
        (LAST_WORKING_DAY, "BME"),
        (replace(LAST_WORKING_DAY, size=3), "BQE"),
        (Clock(MONTH, month_days=MonthDays([1], FOLLOWING, WEEKDAYS)), "BMS"),
        (Clock(MONTH, month_days=MonthDays([15, 31])), "SME"),
        (Clock(MONTH, month_days=MonthDays([15], FOLLOWING, [4])), "WOM-3FRI"),
    ],
)
def test_steps_and_times_convert_both_ways(clock, frequency, start):
    moments = pd.date_range(start, periods=120, freq=frequency)
    times = (moments.to_numpy("M8[us]") - np.datetime64("2000-01-01")).astype(np.int64)
    anchor, steps = times[40:41], np.arange(-40, 80)
    assert clock.is_sound()
    assert grid.times_after(clock, anchor, anchor, steps)[0].tolist() == times.tolist()
    assert grid.steps_from(clock, anchor, times).tolist() == steps.tolist()
    assert set(np.diff(grid.places(clock, times))) == {1}


@pytest.mark.parametrize(
    "clock",
    [
        replace(OFFICE, hours=[[9, 200]]),
        replace(OFFICE, hours=[[17, 9]]),
        replace(OFFICE, hours=[[9]]),
        replace(OFFICE, size=1),
        replace(OFFICE, unit=MONTH, size=1),
        Clock(MONTH, month_days=MonthDays([])),
        Clock(MONTH, month_days=MonthDays([1], FOLLOWING, [])),
        Clock(MONTH, 3, month_days=MonthDays([1, 15])),
    ],
)
def test_an_impossible_clock_is_not_sound(clock):
    assert not clock.is_sound()
