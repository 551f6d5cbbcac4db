"""Signs that a column was written after its row, so that its value would tell an earlier example about the future."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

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


def often_lies_ahead(ages: Sequence[float | None], dates: Sequence[Any]) -> bool:
    """A date that most rows have, but that often lies after as_of, would tell the future by being hidden."""
    present = len(dates) - dates.count(None)
    return present > len(dates) / 2 and ages.count(None) - dates.count(None) > _MOST_FUTURE_SHARE * present
