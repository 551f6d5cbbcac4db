"""madlib_forecast, madlib_forecast_table, and madlib_evaluate for a forecaster."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.tasks.forecast.backend import applying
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
from pgkeras.spec.messages.serving import Question

_STORED_TIMES = {"date": "date", "timestamp": "timestamp without time zone"}
"""As a timestamptz, these would move for a reader in another zone."""


@entry
def forecast_query(session: Session, model: str | None, source: str | None, coverage: float | None) -> list[str]:
    """The query that gives the forecasts, and its parameter."""
    dialect(session).require_whole_view(session, "madlib_forecast")
    stored, relation = _forecaster(session, model), names.existing(session, source)
    question, scorer = _question(coverage, relation), Scorer(Cluster(session, use_gpus=False), stored)
    return [applying.forecast_query(scorer, relation), scorer.request(question)]


@entry
def forecast_table(
    session: Session,
    model: str | None,
    source: str | None,
    output: str | None,
    coverage: float | None,
    replace: bool | None,
) -> int:
    stored, relation = _forecaster(session, model), names.existing(session, source)
    question, table = _question(coverage, relation), names.destination(session, output, replace=bool(replace))
    at = _STORED_TIMES.get(stored.encoding.settled_forecast().time_type, "timestamp with time zone")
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


def backtest(session: Session, model: StoredModel, source: str | None) -> dict[str, float | None]:
    """Forecasts the last horizon of each series from the rows before it."""
    relation, horizon = names.existing(session, source), model.encoding.settled_forecast().horizon
    with predictor(session, model, use_gpus=False) as scorer:
        question = Question("backtest", applying.USUAL_COVERAGE, str(relation))
        test = applying.backtest(scorer, applying.source_batches(scorer, relation), question)
    if not test.series:
        message = f"no series of {relation} is longer than the horizon of {horizon} steps"
        hint = "A backtest forecasts the last horizon of a series from the rows before it, so pass those too."
        raise PgKerasError(errors.DATA_EXCEPTION, message, hint=hint)
    if test.skipped:
        session.notice(f"skipped {test.skipped} series of {relation} with no more steps than the horizon of {horizon}")
    if test.seen and model.encoding.settled_forecast().blend[0]:
        session.notice(
            f"the network was trained up to the end of {test.seen} of these series, so the backtest may flatter it; "
            "the fit's validation_metrics come from values that it had not yet seen"
        )
    return applying.metrics(test)


def _forecaster(session: Session, model: str | None) -> StoredModel:
    stored = models.read_any_model(session, models.model_table(session, model))
    if stored.encoding.forecast is None:
        hint = "Train one with madlib_fit_series, or apply this one with madlib_predict or madlib_score."
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, f"{stored.table} is not a model that forecasts series", hint=hint)
    return stored


def _question(coverage: float | None, source: Relation) -> Question:
    coverage = applying.USUAL_COVERAGE if coverage is None else coverage
    if isinstance(coverage, str) or not 0 < coverage < 1:
        hint = "For a 95% interval, pass coverage := 0.95."
        raise PgKerasError(errors.INVALID_PARAMETER, f"coverage must be above 0 and below 1, not {coverage}", hint=hint)
    return Question("forecast", coverage, str(source))
