"""Fitting, backtesting and describing a forecaster."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from pgkeras import requests
from pgkeras.db import history
from pgkeras.db.models import StoredModel
from pgkeras.db.session import Row, Session
from pgkeras.engine.serving.scoring import predictor
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.sources.source import open_source
from pgkeras.spec.messages.serving import Question
from pgkeras.tasks.backend import Task
from pgkeras.tasks.forecast.backend import applying, wording
from pgkeras.tasks.forecast.backend.options import Options
from pgkeras.tasks.forecast.backend.trainer import ForecastTrainer
from pgkeras.tasks.forecast.spec.encoding import forecast_of


class ForecastTask(Task):
    def trainer(self, session: Session, arguments: Mapping[str, Any]) -> ForecastTrainer:
        options = requests.apply(Options, **arguments)
        return ForecastTrainer(session, options, open_source(session, options.source))

    def arguments_to_repeat(self, session: Session, model: StoredModel, function: str) -> Row:
        return history.given_arguments(session, model.table, [each.name for each in fields(Options)], function)

    def evaluate(self, session: Session, model: StoredModel, source: str | None) -> dict[str, float | None]:
        """Backtest the model: forecast the last horizon of each series from the rows before it."""
        relation, forecast = open_source(session, source), forecast_of(model.encoding)
        horizon = forecast.horizon
        with predictor(session, model, use_gpus=False) as scorer:
            question = Question("backtest", applying.USUAL_COVERAGE, str(relation))
            test = applying.backtest(scorer, applying.source_batches(scorer, relation), question)
        if not test.series:
            message = f"no series of {relation} is longer than the horizon of {horizon} steps"
            hint = "A backtest forecasts the last horizon of a series from the rows before it, so pass those too."
            raise PgKerasError(DATA_EXCEPTION, message, hint=hint)
        if test.skipped:
            session.notice(
                f"skipped {test.skipped} series of {relation} with no more steps than the horizon of {horizon}"
            )
        if test.seen and forecast.blend[0]:
            session.notice(
                f"the network was trained up to the end of {test.seen} of these series, so the backtest may flatter "
                "it; the fit's validation_metrics come from values that it had not yet seen"
            )
        return applying.metrics(test)

    def describe(self, session: Session, model: StoredModel) -> list[Row]:
        return wording.described_forecaster(model)


TASK = ForecastTask()
