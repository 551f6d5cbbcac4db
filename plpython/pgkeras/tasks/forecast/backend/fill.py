"""Checks for the argument `fill`. A missing row may mean that nothing was sold, or nothing recorded."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.errors import DATA_EXCEPTION, INVALID_PARAMETER, PgKerasError
from pgkeras.tasks.forecast.backend.packing import latest_times
from pgkeras.tasks.forecast.spec.clock import DAY, SECOND, TIME, WORKING_DAY
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.spec.messages import TimeSurvey, ValueSurvey

_MOST_ZEROS = 0.01
"""A table with a greater share of zeros evidently records them."""
_LEAST_BREAKS, _LEAST_BREAKS_PER_VALUE = 10, 0.1
_LATEST_VALUES, _MOST_OUTLIERS = 24, 3
_LEAST_SILENCE_DAYS, _LEAST_SILENCE_STEPS = 300, 40


def ambiguity(times: Sequence[TimeSurvey], values: Sequence[ValueSurvey]) -> str | None:
    """Say which gaps may be zeros, if any: those of one series, or those of many that each have only a few."""
    if sum(each.zeros for each in times) > _MOST_ZEROS * sum(each.values for each in times):
        return None
    share, series = max((each.doubtful_share, each.doubtful_series) for each in values)
    steps, gaps = sum(each.steps for each in values), sum(each.gaps for each in values)
    if share:
        return f"{share:.0%} of the steps of {series}"
    if sum(each.doubtful_breaks for each in values) >= max(_LEAST_BREAKS, _LEAST_BREAKS_PER_VALUE * steps):
        return f"{gaps / (gaps + steps):.0%} of the steps"
    return None


def missing_argument(target: str, doubtful_steps: str) -> PgKerasError:
    return PgKerasError(
        INVALID_PARAMETER,
        f'fill is missing, and the steps that have no value of "{target}" may be zeros or unknown',
        f"The values look like counts or sums without zeros, and {doubtful_steps} have none.",
        "If nothing happened at those times, pass fill := 'zero'. If nothing was recorded, pass fill := 'gap'.",
    )


def refuse_outlying_end(session: Session, forecast: Forecast, source: Relation) -> None:
    """Refuse a last time far beyond the others. If the series share their end, it would fill all of them with zeros."""
    clock = forecast.clock
    if not (forecast.shared_end and clock and clock.unit in (TIME, WORKING_DAY)):
        return
    times = latest_times(session, forecast, source, _LATEST_VALUES)
    if len(times) < _LATEST_VALUES or not math.isfinite(times[0] - times[-1]):
        return
    least = max(_LEAST_SILENCE_DAYS * DAY, _LEAST_SILENCE_STEPS * clock.slot_size) / SECOND
    for outliers in range(1, _MOST_OUTLIERS + 1):
        silence = times[outliers - 1] - times[outliers]
        if silence > max(least, 2 * (times[outliers] - times[-1])):
            raise PgKerasError(
                DATA_EXCEPTION,
                f'{source} ends with a stray time in column "{forecast.time_column}"',
                f"No series has a value in the {silence * SECOND // DAY:.0f} days before it, which would all be zeros.",
                "Correct the latest times, or leave those rows out with a view.",
            )
