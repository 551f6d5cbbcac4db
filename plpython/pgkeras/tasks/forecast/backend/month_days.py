"""Finding the rule behind dates that come once, twice or three times a month."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pgkeras.tasks.forecast.spec.clock import DAY, YEAR
from pgkeras.tasks.forecast.spec.month_days import FOLLOWING, MAX_DAYS, PRECEDING, USUAL_DAYS_FIRST, MonthDays

DAYS_IN_MONTH = YEAR / 12 / DAY

_LEAST_DATES = 6
_LEAST_EXPLAINED = 0.75
"""A rule must explain this share of the dates. A holiday may have moved the others."""
_LEAST_MONTHS = 0.6
"""A day of the rule must have a row in this share of the months."""
_FARTHEST_MOVE = 4
_WORKING_WEEKS = ([0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 6])


def found_rule(dates: Sequence[int], months_in_step: int, holidays: Sequence[int]) -> MonthDays | None:
    """Return the simplest rule that explains the most of the dates, which are distinct and in order."""
    if len(dates) < _LEAST_DATES:
        return None
    steps = (dates[-1] - dates[0]) / DAYS_IN_MONTH / months_in_step
    months = sorted({round(date / DAYS_IN_MONTH) + shift for date in dates for shift in (-1, 0)})
    best, most, wanted = None, _LEAST_EXPLAINED * len(dates), set(dates)
    for rolling in _rollings(holidays):
        rule, explained = _with_days(rolling, wanted, months, _LEAST_MONTHS * min(steps, len(dates)))
        # Three Fridays of each month are a weekly series that lacks some rows.
        has_room = len(rule.weekdays) > 1 or len(rule.days) < MAX_DAYS
        if explained > most and has_room and rule.is_sound(months_in_step) and _is_near(rule, wanted, months):
            best, most = rule, explained
    return best


def _rollings(holidays: Sequence[int]) -> Iterator[MonthDays]:
    yield MonthDays([])
    for days_off in [[], [*holidays]] if holidays else [[]]:
        for weekdays, roll in itertools.product(_WORKING_WEEKS, (PRECEDING, FOLLOWING)):
            yield MonthDays([], roll, weekdays, days_off)
    for weekday, roll in itertools.product(range(7), (FOLLOWING, PRECEDING)):
        yield MonthDays([], roll, [weekday])


def _with_days(rule: MonthDays, dates: set[int], months: Sequence[int], least: float) -> tuple[MonthDays, int]:
    """Add days to the rule while one explains at least `least` more dates. Also return how many they explain."""
    hits = {day: dates & {rule.date(month, day) for month in months} for day in USUAL_DAYS_FIRST}
    days: list[int] = []
    explained: set[int] = set()
    while len(days) <= MAX_DAYS:
        gains = {day: len(found - explained) for day, found in hits.items()}
        day = max(gains, key=gains.__getitem__)
        if gains[day] < least:
            break
        days, explained = [*days, day], explained | hits[day]
    return replace(rule, days=sorted(days)), len(explained)


def _is_near(rule: MonthDays, dates: set[int], months: Sequence[int]) -> bool:
    moves = range(-_FARTHEST_MOVE, _FARTHEST_MOVE + 1)
    return dates <= {rule.date(month, day) + move for month in months for day in rule.days for move in moves}
