"""madlib_forecast and madlib_forecast_table."""

from __future__ import annotations

from typing import Literal

from pgkeras import errors
from pgkeras.db import models, names, ownership
from pgkeras.db.dialect import dialect
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.serving import output_table
from pgkeras.engine.serving.scoring import Scorer, predictor
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.sources.source import open_source, stream_source
from pgkeras.spec.messages.serving import Question
from pgkeras.tasks.forecast.backend import applying
from pgkeras.tasks.forecast.spec.encoding import forecast_of
from pgkeras.tasks.forecast.spec.forecast import FORECASTING

_STORED_TIMES = {"date": "date", "timestamp": "timestamp without time zone"}
"""As a timestamptz, these would move for a reader in another zone."""


@entry
def forecast_query(
    session: Session, model: str | None, source: str | None, coverage: float | None, statistic: str | None
) -> list[str]:
    """Return the query that gives the forecasts, and its parameter."""
    dialect(session).require_whole_view(session, "madlib_forecast")
    stored, relation = _forecaster(session, model), stream_source(session, source)
    question, scorer = (
        _question(stored, coverage, statistic, relation),
        Scorer(Cluster(session, use_gpus=False), stored),
    )
    return [applying.forecast_query(scorer, relation), scorer.request(question)]


@entry
def forecast_table(
    session: Session,
    model: str | None,
    source: str | None,
    output: str | None,
    coverage: float | None,
    replace: bool | None,
    statistic: str | None,
) -> int:
    stored, relation = _forecaster(session, model), open_source(session, source)
    question, table = (
        _question(stored, coverage, statistic, relation),
        names.destination(session, output, replace=bool(replace)),
    )
    at = _STORED_TIMES.get(forecast_of(stored.encoding).time_type, "timestamp with time zone")
    columns = {
        "series": "jsonb",
        "at": at,
        "step": "integer",
        **dict.fromkeys(["forecast", "lower", "upper"], "float8"),
    }
    filling = output_table.filling(session, table, ownership.FORECASTS, columns, relation)
    with filling as empty, predictor(session, stored, use_gpus=False) as scorer:
        query = applying.forecast_query(scorer, relation, at)
        plan = session.prepare(f"INSERT INTO {empty.sql} {query}", ["text"])
        return int(session.execute(plan, [scorer.request(question)]).nrows())


def _forecaster(session: Session, model: str | None) -> StoredModel:
    stored = models.read_any_model(session, models.model_table(session, model))
    if stored.encoding.targets[0].TASK != FORECASTING:
        hint = "Train one with madlib_fit_series, or apply this one with madlib_predict or madlib_score."
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, f"{stored.table} is not a model that forecasts series", hint=hint)
    return stored


def _question(stored: StoredModel, coverage: float | None, statistic: str | None, source: Relation) -> Question:
    coverage = applying.USUAL_COVERAGE if coverage is None else coverage
    if isinstance(coverage, str) or not 0 < coverage < 1:
        hint = "For a 95% interval, pass coverage := 0.95."
        raise PgKerasError(errors.INVALID_PARAMETER, f"coverage must be above 0 and below 1, not {coverage}", hint=hint)
    return Question("forecast", coverage, str(source), _statistic(stored, statistic))


def _statistic(stored: StoredModel, given: str | None) -> Literal["mean", "median"]:
    has_mean = not forecast_of(stored.encoding).is_legacy
    word = ("mean" if has_mean else "median") if given is None else given.strip().lower()
    if word == "median":
        return "median"
    if word != "mean":
        message = f"statistic must be 'mean' or 'median', not '{errors.excerpt(word)}'"
        raise PgKerasError(errors.INVALID_PARAMETER, message)
    if not has_mean:
        message = f"model {stored.table} was trained by pgkeras 0.2.0, and gives only the median"
        raise PgKerasError(errors.PREREQUISITE_STATE, message, hint="Train it again with madlib_fit_series.")
    return "mean"
