"""Finding the grid of some series from the gaps between their rows, or from the argument `step`."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pgkeras.db.session import Session
from pgkeras.errors import DATA_EXCEPTION, INVALID_PARAMETER, PgKerasError, excerpt
from pgkeras.tasks.forecast.backend import month_days
from pgkeras.tasks.forecast.spec import clock
from pgkeras.tasks.forecast.spec.clock import (
    DAY,
    HOUR,
    INTEGER,
    MINUTE,
    MONTH,
    SECOND,
    TIME,
    WEEK,
    WORKING_DAY,
    YEAR,
    Clock,
)
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.spec.messages import Gaps
from pgkeras.tasks.forecast.spec.month_days import WEEKDAYS

_SLACK = 0.15
"""A row's time may lie this share of a step away from its step."""
_NEARLY_ALL = 0.9
_MOST_EVEN = 0.8
"""If a greater share of the gaps are equal, the step is a fixed time and does not follow the months."""
_MOST_STEPS_IN_GAP = 200
_ROUND_SIZES = [
    *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 20, 30)),
    *(count * HOUR for count in (1, 2, 3, 4, 6, 8, 12)),
    *(1000, 10_000, 100_000, DAY, WEEK),
]
_STEP_HINT = "Write a step such as '15 minutes', '1 day', '1 working day' or '3 months'."


def stated_clock(session: Session, step: str, time_type: str) -> Clock:
    """Return the clock that `step` names, which has no zone yet."""
    text = step.strip().lower()
    if time_type == "integer":
        if not re.fullmatch(r"[0-9]{1,15}", text) or not int(text):
            raise _bad_step(step, "The time column holds integers, so write a whole number such as '1'.")
        return Clock(INTEGER, int(text))
    if match := re.fullmatch(r"(?:1 +)?(?:working|business|week) ?days?(?: \(no (.+)\))?", text):
        days_off, names = (match[1] or "saturday or sunday").split(" or "), [name.lower() for name in WEEKDAYS]
        working = Clock(WORKING_DAY, days=[day for day, name in enumerate(names) if name not in days_off])
        if not (set(days_off) <= set(names) and working.is_sound()):
            raise _bad_step(step, _STEP_HINT)
        return working
    if not re.search("[a-z:]", text):
        raise _bad_step(step, _STEP_HINT)
    try:
        (parts,) = session.rows(
            """SELECT (12 * date_part('year', i) + date_part('month', i))::bigint AS months,
                      date_part('epoch', i - date_trunc('month', i)) AS seconds FROM CAST($1::text AS interval) i""",
            text if re.search("[0-9]", text) else f"1 {text}",
        )
    except PgKerasError as error:
        if not error.sqlstate.startswith("22"):
            raise
        raise _bad_step(step, _STEP_HINT) from None
    size = round(parts["seconds"] * SECOND)
    found = Clock(MONTH, parts["months"]) if parts["months"] else Clock(TIME, size)
    if (parts["months"] and size) or not found.is_sound():
        raise _bad_step(step, _STEP_HINT)
    if time_type == "date" and found.unit == TIME and size % DAY:
        raise _bad_step(step, "The time column holds dates, so write a whole number of days.")
    return found


def found_clock(readings: Sequence[Gaps], forecast: Forecast, zone: str | None, stated: Clock | None) -> Clock:
    """Return the clock with the whole week open. It follows `zone`, unless the times are more regular in UTC."""
    clocks = [stated or _clock_of(gaps, forecast) for gaps in readings]
    if not any(clocks):
        raise _no_step(forecast.time_column, readings[0].total)
    if zone is None:
        assert clocks[0] is not None
        return clocks[0]
    local, universal = clocks
    if universal and universal.unit == TIME and HOUR % universal.size == 0 and _length(local) <= universal.size:
        return replace(universal, zone=zone)
    is_universal = _regularity(universal, readings[1]) > _regularity(local, readings[0])
    chosen = universal if is_universal else local
    assert chosen is not None
    return replace(chosen, zone="UTC" if is_universal else zone)


def joined(parts: Sequence[Gaps]) -> Gaps:
    return Gaps(
        counts=sum((Counter(part.counts) for part in parts), Counter()),
        total=sum(part.total for part in parts),
        divisor=math.gcd(*(part.divisor for part in parts)),
        months=sum((Counter(part.months) for part in parts), Counter()),
        same_day=sum(part.same_day for part in parts),
        midnights=sum(part.midnights for part in parts),
        last=max(part.last for part in parts),
        dates=sorted({date for part in parts for date in part.dates}),
    )


def _exact_gaps(found: Clock, gaps: Gaps) -> int:
    """Count the gaps that are a whole number of slots."""
    if found.unit == MONTH and not found.month_days:
        return gaps.same_day
    size = DAY if found.month_days else found.slot_size
    if gaps.divisor % size == 0:
        return gaps.total
    return sum(count for gap, count in gaps.counts.items() if int(gap) % size == 0)


def _length(found: Clock | None) -> int:
    return 0 if found is None else found.size * YEAR // 12 if found.unit == MONTH else found.slot_size


def _regularity(found: Clock | None, gaps: Gaps) -> tuple[int, int, int]:
    return (_exact_gaps(found, gaps), _length(found), gaps.midnights) if found else (-1, 0, 0)


def _clock_of(gaps: Gaps, forecast: Forecast) -> Clock | None:
    counts = {int(gap): count for gap, count in gaps.counts.items()}
    if not counts:
        return None
    if forecast.time_type == "integer":
        return Clock(INTEGER, gaps.divisor if gaps.divisor <= clock.MAX_SIZE else 1)
    commonest = min(counts, key=lambda gap: (-counts[gap], gap))
    holidays = forecast.holidays.all_dates if forecast.holidays else []
    is_uneven = counts[commonest] < _MOST_EVEN * gaps.total
    is_monthly = sum(gaps.months.values()) >= 0.97 * gaps.total
    if is_monthly and (is_uneven or gaps.same_day >= _NEARLY_ALL * gaps.total):
        months = min(math.gcd(*map(int, gaps.months)), clock.MAX_MONTHS)
        rule = month_days.found_rule(gaps.dates, months, holidays)
        return Clock(MONTH, months, month_days=rule if rule and rule.roll and len(rule.days) == 1 else None)
    months = min(max(round(commonest / DAY / month_days.DAYS_IN_MONTH), 1), clock.MAX_MONTHS)
    if is_uneven and (rule := month_days.found_rule(gaps.dates, months, holidays)):
        return Clock(MONTH, months, month_days=rule)
    size = _size(counts, commonest, gaps.divisor)
    return None if size is None else Clock(TIME, size)


def _size(counts: dict[int, int], commonest: int, divisor: int) -> int | None:
    """Return the commonest gap if the others are about its multiples, or else the gaps' greatest common divisor."""
    total = sum(counts.values())
    sizes = [commonest]
    if counts[commonest] < total / 2:  # The readings may come a little early or late.
        sizes = [*(size for size in _ROUND_SIZES if abs(size - commonest) <= _SLACK * size), commonest]
    for size in sizes:
        near = sum(count for gap, count in counts.items() if abs(gap / size - round(gap / size)) <= _SLACK)
        too_close = sum(count for gap, count in counts.items() if gap <= size / 2)
        fits = near >= _NEARLY_ALL * total and too_close <= (0 if divisor % DAY == 0 else total / 1000)
        if fits and (size == divisor or size in _ROUND_SIZES or counts[commonest] >= total / 2):
            return min(size, clock.MAX_SIZE)
    is_fine_dust = divisor < MINUTE and min(counts) > divisor and commonest > 10 * divisor
    return None if is_fine_dust or commonest > _MOST_STEPS_IN_GAP * divisor else divisor


def _no_step(column: str, gaps: int) -> PgKerasError:
    if not gaps:
        detail = "No series has more than one row."
        hint = "Leave out of series any column that differs in every row, or pass step."
    else:
        detail = "The rows of a series come at irregular times."
        hint = "Sum them by period in a view, as with date_trunc('day', ...) and GROUP BY, or pass step."
    return PgKerasError(DATA_EXCEPTION, f'found no regular step in column "{column}"', detail, hint)


def _bad_step(step: str, hint: str) -> PgKerasError:
    return PgKerasError(INVALID_PARAMETER, f"'{excerpt(step)}' is not a step for this time column", hint=hint)
