"""Finding the clock of some series from the gaps between their rows, or reading the argument `step`."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pgkeras.db.session import Session
from pgkeras.errors import DATA_EXCEPTION, INVALID_PARAMETER, PgKerasError, excerpt
from pgkeras.tasks.forecast.spec import clock
from pgkeras.tasks.forecast.spec.clock import DAY, HOUR, INTEGER, MINUTE, MONTH, SECOND, TIME, WEEK, WORKING_DAY, Clock
from pgkeras.tasks.forecast.spec.messages import Gaps

_SLACK = 0.15
"""How far from its step a reading may lie, as a share of a step."""
_NEARLY_ALL = 0.9
_MOST_STEPS_IN_GAP = 200
_ROUND_SIZES = [
    *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 20, 30)),
    *(count * HOUR for count in (1, 2, 3, 4, 6, 8, 12)),
    *(1000, 10_000, 100_000, DAY, WEEK),
]
_STEP_HINT = "Write a step such as '15 minutes', '1 day', '1 working day' or '3 months'."


def stated_clock(session: Session, step: str, time_type: str) -> Clock:
    """Without its zone."""
    text = step.strip().lower()
    if time_type == "integer":
        if not re.fullmatch(r"[0-9]{1,15}", text) or not int(text):
            raise _bad_step(step, "The time column holds integers, so write a whole number such as '1'.")
        return Clock(INTEGER, int(text))
    if match := re.fullmatch(r"(?:1 +)?(?:working|business|week) ?days?(?: \(no (.+)\))?", text):
        days_off, names = (match[1] or "saturday or sunday").split(" or "), [name.lower() for name in clock.DAYS]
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


def found_clock(readings: Sequence[Gaps], time_column: str, time_type: str, zone: str, stated: Clock | None) -> Clock:
    """Times with a zone lie on the wall clock of `zone`, unless they are more regular in UTC."""
    clocks = [stated or _clock_of(gaps, time_type) for gaps in readings]
    if not any(clocks):
        raise _no_step(time_column, readings[0].total)
    if time_type != "timestamptz":
        assert clocks[0] is not None
        return clocks[0]
    local, universal = clocks
    if universal and universal.unit == TIME and HOUR % universal.size == 0:
        return replace(universal, zone=zone if universal.size >= clock.SHORTEST_LOCAL_STEP else "UTC")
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
        weekdays=[sum(counts) for counts in zip(*(part.weekdays for part in parts))],
        midnights=sum(part.midnights for part in parts),
    )


def exact_gaps(found: Clock, gaps: Gaps) -> int:
    """How many are a whole number of steps."""
    if found.unit == MONTH:
        return gaps.same_day
    size = DAY if found.unit == WORKING_DAY else found.size
    if gaps.divisor % size == 0:
        return gaps.total
    return sum(count for gap, count in gaps.counts.items() if int(gap) % size == 0)


def _regularity(found: Clock | None, gaps: Gaps) -> tuple[int, int]:
    return (exact_gaps(found, gaps), gaps.midnights) if found else (-1, 0)


def _clock_of(gaps: Gaps, time_type: str) -> Clock | None:
    counts = {int(gap): count for gap, count in gaps.counts.items()}
    if not counts:
        return None
    if time_type == "integer":
        return Clock(INTEGER, gaps.divisor if gaps.divisor <= clock.MAX_SIZE else 1)
    commonest = min(counts, key=lambda gap: (-counts[gap], gap))
    if sum(gaps.months.values()) >= 0.97 * gaps.total and (
        gaps.same_day >= _NEARLY_ALL * gaps.total or counts[commonest] < 0.8 * gaps.total
    ):
        return Clock(MONTH, min(math.gcd(*map(int, gaps.months)), clock.MAX_MONTHS))
    size = _size(counts, commonest, gaps.divisor)
    if size is None:
        return None
    days = [day for day, count in enumerate(gaps.weekdays) if count]
    breaks = sum(count for gap, count in counts.items() if gap > 1.5 * DAY)
    if size == DAY and 4 <= len(days) < 7 and breaks >= 2 and counts.get(DAY, 0) >= breaks:
        return Clock(WORKING_DAY, days=days)
    return Clock(TIME, size)


def _size(counts: dict[int, int], commonest: int, divisor: int) -> int | None:
    """The commonest gap if the others are about its multiples, or else the longest that all are multiples of."""
    total = sum(counts.values())
    sizes = [commonest]
    if counts[commonest] < total / 2:  # Readings that come a little early or late.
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
