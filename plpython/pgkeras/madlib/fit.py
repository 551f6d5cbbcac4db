"""madlib_keras_fit and madlib_keras_fit_multiple_model."""

from __future__ import annotations

from typing import Any

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.madlib import architectures, results, selection
from pgkeras.madlib.training import Arguments, Fit, require_positive
from pgkeras.spec.grids import Configuration


@entry
def single(
    session: Session,
    model_id: int | None,
    compile_params: str | None,
    fit_params: str | None,
    num_iterations: int | None,
    **shared: Any,
) -> None:
    fit = Fit(session, Arguments(**shared), ["_summary"])
    iterations = require_positive("num_iterations", num_iterations)
    (known_id,) = architectures.require_ids(session, fit.architecture_table, [model_id])
    trial = fit.new_trial(0, Configuration(known_id, compile_params or "", fit_params or ""))
    if fit.arguments.warm_start:
        fit.resume([trial], several=False)
    fit.train_alone(trial, iterations)
    results.write_single(fit, trial)


@entry
def multiple(session: Session, model_selection_table: str | None, num_iterations: int | None, **shared: Any) -> None:
    configurations, tables_used = selection.read(session, model_selection_table)
    fit = several_fit(session, Arguments(**shared, **tables_used))
    iterations = require_positive("num_iterations", num_iterations)
    trials = [fit.new_trial(key, configuration) for key, configuration in configurations.items()]
    if fit.arguments.warm_start:
        fit.resume(trials, several=True)
    with fit.search(trials, at_once=len(trials)) as search:
        search.train_all([trial.learner for trial in trials], iterations)
    results.write_multiple(fit, trials, model_selection_table)


def several_fit(session: Session, arguments: Arguments) -> Fit:
    fit = Fit(session, arguments, ["_summary", "_info"])
    if len(fit.encoding.features) > 1 and len(fit.encoding.targets) > 1:
        raise PgKerasError(
            errors.FEATURE_NOT_SUPPORTED,
            "Multiple dependent and independent variables not supported in model selection",
            hint="Train such a model with madlib_keras_fit.",
        )
    return fit
