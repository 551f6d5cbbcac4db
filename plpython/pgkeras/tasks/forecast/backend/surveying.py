"""Completing a forecaster by passes over the packed series: its clock, its seasons and its features' effects."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.streaming import stream, waves
from pgkeras.engine.packing.pack import TRAINING, Packed
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.codec import SomeMessage
from pgkeras.spec.messages.passes import BeginMeasuring, Measured
from pgkeras.spec.rounding import two_digits
from pgkeras.tasks.forecast.backend import closed_times, estimates, events, fill, steps
from pgkeras.tasks.forecast.spec.clock import DAY, MINUTE, SHORTEST_LOCAL_STEP, WEEK, Clock
from pgkeras.tasks.forecast.spec.encoding import encoding_of
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.spec.messages import SlotSurvey, TimeSurvey, ValueSurvey


@dataclass(frozen=True)
class Extent:
    """How much there is to learn from."""

    series: int
    rows: int
    steps: int
    """This is the number of steps that have a value, as far back as a forecaster reads."""
    gaps: int
    longest: int
    outliers: int
    outlier_series: str
    closed: int
    """This is the number of values that were left out, since they lie in closed slots."""
    doubtful_steps: str | None
    """This names the gaps that may be zeros, if there are any."""


def surveyed(
    cluster: Cluster, packed: Packed, forecast: Forecast, zone: str | None, stated: Clock | None
) -> tuple[Forecast, Extent]:
    """Survey the packed series.

    `zone` is the one that the rows were packed in. Seasons that `forecast` has are kept.
    """
    times = _survey(cluster, packed, forecast, TimeSurvey)
    if not any(each.values for each in times):
        raise PgKerasError(DATA_EXCEPTION, "the source lost its values while the fit read it")
    holidays = max(times, key=lambda each: (each.latest, each.holidays is not None)).holidays
    forecast = replace(forecast, holidays=holidays)
    clock, closed = _clock(cluster, packed, forecast, times, zone, stated)
    forecast = replace(
        forecast,
        clock=clock,
        events=None if clock.week_steps else [],
        omits_closed=stated is None and not forecast.zero_fill,
        never_negative=not any(each.negatives for each in times),
        latest=max(time for each in times for time in each.latest),
        typical=two_digits(statistics.median_low(level for each in times for level in each.levels)),
    )
    values = _survey(cluster, packed, forecast, ValueSurvey)
    forecast = replace(forecast, never_falls=estimates.never_falls(values), closures=estimates.closures_of(values))
    forecast = replace(forecast, events=events.candidates(forecast, values))
    # These change what the seasons and the effects are measured on.
    if forecast.never_falls or forecast.closures or forecast.events:
        values = _survey(cluster, packed, forecast, ValueSurvey)
        forecast = replace(forecast, events=events.with_effects(forecast.events or [], values))
    if forecast.seasons is None:
        forecast = replace(forecast, seasons=estimates.seasons_of(clock, values))
        if forecast.known:
            values = _survey(cluster, packed, forecast, ValueSurvey)
    extent = Extent(
        series=sum(each.series for each in times),
        rows=sum(each.values for each in times) - closed,
        steps=sum(each.steps for each in values),
        gaps=sum(each.gaps for each in values),
        longest=max(each.longest for each in values),
        outliers=sum(each.outliers for each in values),
        outlier_series=max(each.outlier_series for each in values),
        closed=closed,
        doubtful_steps=fill.ambiguity(times, values),
    )
    return replace(forecast, effects=estimates.effects_of([each.moments for each in values])), extent


def _clock(
    cluster: Cluster,
    packed: Packed,
    forecast: Forecast,
    times: Sequence[TimeSurvey],
    zone: str | None,
    stated: Clock | None,
) -> tuple[Clock, int]:
    """Return the clock, and the number of values in its closed slots. Only a table with gaps needs another pass."""
    readings = [steps.joined(parts) for parts in zip(*(each.readings for each in times))]
    clock, closed = steps.found_clock(readings, forecast, zone, stated), 0
    gaps = readings[-1 if clock.zone == "UTC" else 0]
    has_nulls = sum(each.values - each.series for each in times) < gaps.total
    has_gaps = has_nulls or gaps.counts.get(str(clock.size), 0) < gaps.total
    # With a fill of zeros, closed hours are forecast as 0 and need no other treatment.
    if not stated and clock.can_close and has_gaps and (clock.size == DAY or not forecast.zero_fill):
        phase = round(gaps.last / MINUTE) * MINUTE % clock.size
        phased = replace(clock, hours=[[0, WEEK // clock.size]], phase=phase)
        slots = _survey(cluster, packed, replace(forecast, clock=phased), SlotSurvey)
        clock, closed = closed_times.with_closures(phased, slots, keeps_every_row=forecast.zero_fill) or (clock, 0)
    if clock.hour_steps and clock.size < SHORTEST_LOCAL_STEP:
        clock = replace(clock, zone="UTC")
    return clock, closed


def _survey(cluster: Cluster, packed: Packed, forecast: Forecast, message_type: type[SomeMessage]) -> list[SomeMessage]:
    """Return the reports of one pass, in the order of the shards."""
    reports = []
    for shards in waves(cluster, packed.shards_of(TRAINING)):
        cluster.ask(list(shards), BeginMeasuring(encoding_of(forecast)))
        results = stream(cluster, packed, shards, Measured, TRAINING)
        reports += [codec.from_frame(message_type, report) for place in shards for report in results[place].reports]
    return reports
