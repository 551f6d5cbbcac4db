"""Choosing the holidays and the days of the month that a forecaster keeps, and their effects over all the series."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from pgkeras.tasks.forecast.backend.estimates import effects_of
from pgkeras.tasks.forecast.spec.events import MAX_EVENTS, Event
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.spec.messages import ValueSurvey

_LEAST_DEVIATIONS = 3
_LARGEST_SHARE = 1e5


def candidates(forecast: Forecast, surveys: Sequence[ValueSurvey]) -> list[Event]:
    """Return the holidays, the days next to them, and the days of the month that any shard found."""
    found = forecast.holiday_events
    for survey in surveys:
        found += [event for event in survey.month_events if event not in found]
    return found[:MAX_EVENTS]


def with_effects(events: Sequence[Event], surveys: Sequence[ValueSurvey]) -> list[Event]:
    """Estimate the events' effects.

    An unseen holiday gets the median, and a day next to a holiday must show an effect.
    """
    tables = [survey.event_moments for survey in surveys]
    measured, unmet = [], []
    for event, effect, shards in zip(events, effects_of(tables), zip(*tables)):
        series, precision, first, second = map(sum, zip(*shards))
        if not precision:
            unmet += [event] if event.holiday and not event.shift else []
            continue
        # Either the series agree on an effect, or they differ by more than noise would make them.
        is_shared = abs(first) >= _LEAST_DEVIATIONS * math.sqrt(precision)
        is_varied = second - series >= _LEAST_DEVIATIONS**2 * math.sqrt(2 * series)
        if is_shared or is_varied or event.month_day or not event.shift:
            mean = min(max(effect.mean, -_LARGEST_SHARE), _LARGEST_SHARE)
            measured.append(replace(event, mean=mean, spread=min(effect.spread, _LARGEST_SHARE)))
    met = [event.mean for event in measured if event.holiday and not event.shift]
    if met:
        measured += [replace(event, mean=statistics.median(met), spread=1) for event in unmet]
    return sorted(measured, key=lambda event: (event.holiday is None, event.holiday is not None and event.shift != 0))
