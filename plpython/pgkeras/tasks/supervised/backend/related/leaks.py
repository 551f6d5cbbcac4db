"""Signs that a column was written after its row, so that its value would tell an earlier example about the future."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Optional

from pgkeras.sources.related.times import spaced

Times = Sequence[Optional[float]]
"""These are seconds since 1970, one for each row of a sample."""

_OUTCOME = re.compile(r"(^|[^a-z])(status|stage|result|outcome|resolution|verdict|decision|won|lost)([^a-z]|$)")
_LEAST_WAITING_ROWS = 10
_LEAST_DATED_ROWS = 5
_MOST_WAITING_VALUES = 10
_MOST_UNCHANGED_SHARE = 0.1
_MOST_FUTURE_SHARE = 0.05


def is_written_with(values: Sequence[Any], dates: Sequence[Any]) -> bool:
    """Return whether a column changes when a date is filled in, as a status or a refund does with refunded_at."""
    waiting = [str(value) for value, date in zip(values, dates) if date is None]
    dated = [str(value) for value, date in zip(values, dates) if date is not None]
    before = set(waiting)
    return (
        len(waiting) >= _LEAST_WAITING_ROWS * len(before)
        and len(dated) >= _LEAST_DATED_ROWS
        and 0 < len(before) <= _MOST_WAITING_VALUES
        and sum(value in before for value in dated) <= _MOST_UNCHANGED_SHARE * len(dated)
    )


def has_later_values(values: Sequence[Any], dates: Times) -> bool:
    """Return whether some values occur only in rows with a date, as 'cancelled' does only in rows that were updated."""
    waiting = [str(value) for value, date in zip(values, dates) if date is None]
    dated = [str(value) for value, date in zip(values, dates) if date is not None]
    before = set(waiting)
    changed = sum(value not in before for value in dated)
    return is_written_with(values, dates) or (
        0 < len(before) <= min(_MOST_WAITING_VALUES, len(waiting) / _LEAST_WAITING_ROWS)
        and changed >= _LEAST_DATED_ROWS
        and changed / len(dated) * len(waiting) >= _LEAST_WAITING_ROWS  # Chance would have put this many among them.
    )


def may_be_decided_at(name: str, dates: Times) -> bool:
    """Return whether a column's name suggests an outcome, where too few rows lack a date for the data to tell."""
    waiting = sum(date is None for date in dates)
    return waiting < _MOST_UNCHANGED_SHARE * len(dates) and _OUTCOME.search(spaced(name)) is not None


def only_later(dates: Times, starts: Times, margin: float) -> Times:
    """Return the dates, with None for each that is not at least `margin` seconds after its row's start."""
    return [
        None if date is None or start is None or date < start + margin else date for date, start in zip(dates, starts)
    ]


def earliest(columns: Sequence[Times]) -> Times:
    return [min((date for date in row if date is not None), default=None) for row in zip(*columns)]


def come_later(firsts: Times, later: Times, rows: int) -> bool:
    """Return whether the `rows` that events refer to often came after them, going by the first date of each."""
    present = sum(date is not None for date in firsts)
    return present > rows / 2 and sum(date is not None for date in later) > _MOST_FUTURE_SHARE * present


def often_lies_ahead(ages: Sequence[float | None], dates: Sequence[Any]) -> bool:
    """Return whether a date that most rows have often lies after as_of.

    Hiding such a date would itself tell the future.
    """
    present = len(dates) - dates.count(None)
    return present > len(dates) / 2 and ages.count(None) - dates.count(None) > _MOST_FUTURE_SHARE * present
