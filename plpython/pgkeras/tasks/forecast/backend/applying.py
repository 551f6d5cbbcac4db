"""Queries that apply a stored forecaster where the series lie."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras.db.names import Relation, literal
from pgkeras.engine.serving.scoring import Scorer
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.serving import Question
from pgkeras.tasks.forecast.backend import fill
from pgkeras.tasks.forecast.backend.packing import batches, series_records
from pgkeras.tasks.forecast.spec.clock import HOUR, INTEGER, TIME
from pgkeras.tasks.forecast.spec.encoding import forecast_of
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.spec.messages import Backtest

USUAL_COVERAGE = 0.8

_TIME = "(timestamp '2000-01-01' + numbers[1 + step] * interval '1 microsecond')"
_ERRORS = ("mase", "rmsse", "smape", "mae", "bias")
_MEANS = (*_ERRORS, "coverage", *(f"seasonal_naive_{name}" for name in _ERRORS))
_TOTALS = ("actual_total", "forecast_total")


def source_batches(scorer: Scorer, source: Relation) -> str:
    session, forecast = scorer.cluster.session, forecast_of(scorer.model.encoding)
    records = series_records(session, forecast, source, forecast.clock.zone if forecast.clock else None)
    fill.refuse_outlying_end(session, forecast, source)
    return batches(session, forecast, records, scorer.cluster.site_count)


def forecast_query(scorer: Scorer, source: Relation, zoneless: str = "timestamptz") -> str:
    """Return madlib_forecast's query, whose $1 is a Scorer.request. Times with no zone get the type `zoneless`."""
    forecast = forecast_of(scorer.model.encoding)
    at, place = _moment(forecast, zoneless)
    first, steps = 1 + forecast.horizon, forecast.steps
    values = ", ".join(f"numbers[{first + block * steps} + place]" for block in range(3))
    return f"""SELECT series, moment, step, {values} FROM (
            SELECT series, numbers, step, {at} AS moment, {place} AS place FROM (
                SELECT key::jsonb AS series, answer::float8[] AS numbers FROM (
                    SELECT unnest(keys) AS key, unnest(answers) AS answer FROM (
                        SELECT keys, {_answer(scorer)}::text[] AS answers
                        FROM ({source_batches(scorer, source)}) batches OFFSET 0
                    ) answered OFFSET 0
                ) each_series OFFSET 0
            ) parsed, generate_series(1, {forecast.horizon}) step WHERE {_exists(forecast, zoneless)}
        ) placed"""


def backtest(scorer: Scorer, buffers: str, question: Question) -> Backtest:
    """Backtest `buffers`, a query with the column buffer.

    Totals are added in an order that the segments do not affect.
    """
    rows = scorer.cluster.session.rows(
        f"SELECT {_answer(scorer)} AS totals FROM ({buffers}) buffers", scorer.request(question)
    )
    return _total([codec.from_text(Backtest, text) for text in sorted(row["totals"] for row in rows)])


def metrics(test: Backtest) -> dict[str, float | None]:
    means = {name: test.sums[name] / test.counts[name] if test.counts.get(name) else None for name in _MEANS}
    return {**means, **{name: test.sums.get(name) for name in _TOTALS}}


def _answer(scorer: Scorer) -> str:
    return f"({scorer.cluster.session.internal('predict_buffer')}($1, buffer)).value"


def _moment(forecast: Forecast, zoneless: str) -> tuple[str, str]:
    """Return SQL for a step's time, and for its place among the values, which lie on the wall clock."""
    clock = forecast.clock
    assert clock is not None
    if clock.unit == INTEGER:
        return "NULL::timestamptz", "step"
    if clock.zone is None:
        return f"{_TIME}::{zoneless}", "step"
    if not clock.hour_steps:
        return f"{_TIME} AT TIME ZONE {literal(clock.zone)}", "step"
    at = f"({_TIME} AT TIME ZONE 'UTC')"
    wall = f"date_part('epoch', ({at} AT TIME ZONE {literal(clock.zone)}) - timestamp '2000-01-01') * 1e6"
    return at, f"least(greatest(round(({wall} - numbers[1]) / {clock.size})::int, 1), {forecast.steps})"


def _exists(forecast: Forecast, zoneless: str) -> str:
    """Return the condition that a step is open, and is not in the hour that a change to summer time skips."""
    clock = forecast.clock
    assert clock is not None
    if clock.unit != TIME or clock.size > HOUR or clock.hour_steps:
        return "numbers[1 + step] IS NOT NULL"
    at, _ = _moment(forecast, zoneless)
    wall = f"{at}::timestamp" if clock.zone is None else f"({at}) AT TIME ZONE {literal(clock.zone)}"
    return f"{wall} = {_TIME}"


def _total(parts: Sequence[Backtest]) -> Backtest:
    return Backtest(
        series=sum(part.series for part in parts),
        skipped=sum(part.skipped for part in parts),
        seen=sum(part.seen for part in parts),
        sums=_added([part.sums for part in parts]),
        counts=_added([part.counts for part in parts]),
        blend_errors=[sum(errors) for errors in zip(*(part.blend_errors for part in parts))],
        stretches=[[sum(bins) for bins in zip(*rows)] for rows in zip(*(part.stretches for part in parts))],
    )


def _added(parts: Sequence[dict[str, float]]) -> dict[str, float]:
    return {name: sum(part.get(name, 0) for part in parts) for name in (*_MEANS, *_TOTALS)}
