"""A calendar's place in the month."""

import numpy as np
import pytest

from pgkeras.columns.calendar.backend import _fills_months
from pgkeras.columns.calendar.worker import _place_in_month
from pgkeras.engine.survey.scans import Census


def test_every_day_of_eight_centuries_is_as_far_from_its_month_s_ends_as_numpy_says():
    days = np.arange("1599-01-01", "2402-01-01", dtype="datetime64[D]")
    months = days.astype("datetime64[M]")
    since_first, until_last = _place_in_month(days.astype(np.int64))
    assert (since_first == (days - months).astype(int)).all()
    assert (until_last == (months + 1 - days).astype(int) - 1).all()


@pytest.mark.parametrize(
    ("days", "expected"),
    [(range(90), True), (range(0, 700, 7), True), ([*range(90), 2932896], True), (range(40), False),
     (range(0, 3000, 30), False)],
)  # fmt: skip
def test_only_dates_that_fill_two_months_get_a_place_in_the_month(days, expected):
    assert _fills_months(Census({str(day): 1 for day in days})) == expected
