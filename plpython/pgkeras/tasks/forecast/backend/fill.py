"""Whether the argument `fill` can be left out. A missing row may mean that nothing was sold, or nothing recorded."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.tasks.forecast.spec.messages import TimeSurvey, ValueSurvey

_LEAST_COUNTS = 0.99
_LEAST_SMALL_COUNTS = 0.1
_MOST_NEGATIVES = 0.05
"""A table of sales may have a few returns."""
_LEAST_IRREGULAR_GAPS = 10
_LEAST_IRREGULAR_SHARE = 0.1


def is_ambiguous(times: Sequence[TimeSurvey], values: Sequence[ValueSurvey]) -> bool:
    """Return whether the values are small counts that are never 0, with many gaps that follow no pattern."""
    rows, irregular = sum(each.values for each in times), sum(each.irregular_gaps for each in values)
    return (
        sum(each.counts for each in times) >= _LEAST_COUNTS * rows
        and sum(each.small_counts for each in times) >= _LEAST_SMALL_COUNTS * rows
        and sum(each.negatives for each in times) <= _MOST_NEGATIVES * rows
        and irregular >= max(_LEAST_IRREGULAR_GAPS, _LEAST_IRREGULAR_SHARE * sum(each.steps for each in values))
    )


def missing_argument(target: str, gaps: int, steps: int) -> PgKerasError:
    return PgKerasError(
        INVALID_PARAMETER,
        f'fill is missing, and the steps that have no value of "{target}" may be zeros or unknown',
        f"The values are small counts without zeros, and {gaps / (gaps + steps):.0%} of the steps have none.",
        "If nothing happened at those times, pass fill := 'zero'. If nothing was recorded, pass fill := 'gap'.",
    )
