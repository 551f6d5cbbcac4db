"""madlib_predict_interval."""

from __future__ import annotations

import math
from decimal import Decimal
from functools import partial

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.engine.serving import answers, applying
from pgkeras.engine.serving.cache import Served
from pgkeras.errors import PgKerasError
from pgkeras.spec.messages.profiling import PredictNoise

_DIGITS = 5
"""An interval's ends are rounded outwards, to this many significant digits of its width."""
_TREND_MARGIN = 1.5
"""Outside the training range, an interval covers a trend that carries on this many times as steeply."""


def predict_interval(session: Session, served: Served, row: bytes | None, coverage: str | None) -> str | None:
    """Return the prediction interval for one row, as the text of a numrange."""
    model, target = served.model, served.model.encoding.targets[0]
    if target.interval_scale is None:
        message = f"{model.table} is not a regression on one number, so it has no intervals"
        hint = "Use madlib_predict_proba." if target.texts else "Use madlib_predict."
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, message, hint=hint)
    profile = answers.profile_of(model, "madlib_predict_interval")
    intervals, trends = profile.intervals, profile.trends
    if intervals is None:
        raise PgKerasError(
            errors.PREREQUISITE_STATE,
            f"{model.table} was trained without validation rows, so it has no intervals",
            "An interval's width comes from the errors on rows that were held out.",
            "Fit it again with validation_split := 0.2 and replace := true.",
        )
    if row is None or coverage is None:
        return None
    share, noise = _checked(coverage), intervals.noise
    request = partial(
        PredictNoise,
        positions=noise.positions,
        thresholds=noise.thresholds,
        rises=noise.rises,
        features=[trend.feature for trend in trends],
        payload=row,
    )
    prediction, size, *values = applying.apply_to_row(
        session, served, request, is_quick=len(row) <= applying.QUICK_ROW_BYTES
    )
    held_out, size, steepness = intervals.errors, size * target.interval_scale, _TREND_MARGIN
    if model.encoding.groups and (number := int(values.pop())):  # The row's group has its own network.
        group = model.encoding.groups[number - 1]
        own = group.target or target
        held_out, size = intervals.group_errors, group.error
        steepness *= (own.interval_scale or 0) / target.interval_scale
        target = own
    # A fresh row's error is as likely to take any one place among the held-out ones as another.
    rank = math.ceil(share * (len(held_out) + 1))
    floor = max(target.limits.low, 0 if intervals.never_negative and prediction >= 0 else -math.inf)
    reach = held_out[rank - 1] * size if rank <= len(held_out) else math.inf
    reach += steepness * sum(trend.change_at(value) for trend, value in zip(trends, values))
    low, high = Decimal(repr(floor)).normalize(), Decimal(repr(target.limits.high)).normalize()
    if math.isfinite(abs(prediction) + reach):
        below, above = _rounded_outwards(prediction, abs(reach))
        low, high = max(low, below), min(high, above)
    return (f"[{low:f}," if low.is_finite() else "(,") + (f"{high:f}]" if high.is_finite() else ")")


def _checked(coverage: str) -> Decimal:
    try:
        if 0 < Decimal(coverage) < 1:
            return Decimal(coverage)
    except ArithmeticError:
        pass
    message = f"coverage must be above 0 and below 1, not {errors.excerpt(coverage)}"
    raise PgKerasError(errors.INVALID_PARAMETER, message, hint="For 90%, pass 0.9.")


def _rounded_outwards(centre: float, reach: float) -> tuple[Decimal, Decimal]:
    middle, half = Decimal(repr(centre)), Decimal(repr(reach))
    if not reach:
        return middle, middle
    place = half.adjusted() + 1 - _DIGITS
    low, high = math.floor((middle - half).scaleb(-place)), math.ceil((middle + half).scaleb(-place))
    return Decimal(low).scaleb(place), Decimal(high).scaleb(place)
