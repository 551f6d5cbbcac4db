"""The tables that a fit leaves, with MADlib's columns."""

from __future__ import annotations

import math
from collections.abc import Sequence

import pgkeras
from pgkeras import errors
from pgkeras.db import companions, ownership, store, tables
from pgkeras.db.models import Model, Training
from pgkeras.errors import PgKerasError
from pgkeras.madlib import outputs
from pgkeras.madlib.outputs import OutputRow
from pgkeras.madlib.training import Fit, now
from pgkeras.madlib.trials import Trial, metric_value

_SEVERAL_COLUMNS = {
    "mst_key": "integer",
    "model_weights": "bytea",
    "model_arch": "json",
    "__dist_key__": "integer",
    **store.ADDED_COLUMNS,
}
_MODEL_TYPE = "madlib_keras"
_BYTES_OBJECT_HEADER = 33
"""MADlib counts the header of a Python bytes object in the size of a single model."""


def write_single(fit: Fit, trial: Trial) -> None:
    given, configuration = fit.arguments, trial.configuration
    summary = OutputRow()
    summary.add("text", source_table=given.source_table, model=given.model)
    outputs.add_varnames(summary, fit.encoding)
    summary.add("text", model_arch_table=given.model_arch_table).add("integer", model_id=configuration.model_id)
    summary.add("text", compile_params=configuration.compile_params, fit_params=configuration.fit_params)
    summary.add("integer", num_iterations=trial.iterations)
    summary.add("text", validation_table=given.validation_table, object_table=fit.function_table)
    summary.add("integer", metrics_compute_frequency=given.metrics_compute_frequency or trial.iterations)
    summary.add("text", name=given.name, description=given.description, model_type=_MODEL_TYPE)
    summary.add("float8", model_size=(trial.learner.state.size("weights") + _BYTES_OBJECT_HEADER) / 1024)
    summary.add("timestamp", start_training_time=fit.start_time, end_training_time=now(fit.session))
    summary.add("float8[]", metrics_elapsed_time=_elapsed_seconds(fit, trial))
    _add_version_and_class_counts(summary, fit)
    _add_types_and_constant(summary, fit)
    _add_metrics(summary, trial)
    summary.add("integer[]", metrics_iters=list(trial.evaluated))
    outputs.add_class_values(fit.session, summary, fit.encoding, _dependent_types(fit))
    _write_models(fit, [trial], store.MODEL_COLUMNS)
    outputs.rewrite(fit.session, fit.table.sibling("_summary"), ownership.SUMMARY, [summary])


def write_multiple(fit: Fit, trials: Sequence[Trial], selection_table: str | None) -> None:
    given, iterations = fit.arguments, trials[0].iterations
    summary = _summary_start(fit, selection_table).add("text", object_table=fit.function_table)
    summary.add("integer", num_iterations=iterations)
    summary.add("integer", metrics_compute_frequency=given.metrics_compute_frequency or iterations)
    summary.add("boolean", warm_start=bool(given.warm_start))
    _add_summary_end(summary, fit)
    summary.add("integer[]", metrics_iters=list(trials[0].evaluated))
    _write_several(fit, trials, [_info(fit, trial) for trial in trials], summary)


def write_automl(
    fit: Fit, trials: Sequence[Trial], selection_table: str | None, method: str, settings: str, seed: int | None
) -> None:
    summary = _summary_start(fit, selection_table).add("text", automl_method=method, automl_params=settings)
    summary.add("text", random_state=None if seed is None else str(seed), object_table=fit.function_table)
    summary.add("boolean", use_gpus=bool(fit.arguments.use_gpus))
    summary.add("integer", metrics_compute_frequency=fit.arguments.metrics_compute_frequency)
    _add_summary_end(summary, fit)
    infos = [_info(fit, trial).add("integer[]", metrics_iters=list(trial.evaluated)) for trial in trials]
    for info, trial in zip(infos, trials):
        if trial.rung:
            info.add("integer", s=trial.rung.bracket, i=trial.rung.round)
    _write_several(fit, trials, infos, summary)


def _write_several(fit: Fit, trials: Sequence[Trial], infos: Sequence[OutputRow], summary: OutputRow) -> None:
    diverged = [str(trial.key) for trial in trials if not math.isfinite(trial.loss)]
    if len(diverged) == len(trials):
        message = "the loss of every configuration became NaN or infinite"
        raise PgKerasError(errors.OUT_OF_RANGE, message, "No model was stored.", "Try lower learning rates.")
    if diverged:
        fit.session.warning(f"the loss became NaN or infinite for mst_key {', '.join(diverged)}")
    _write_models(fit, trials, _SEVERAL_COLUMNS)
    outputs.rewrite(fit.session, fit.table.sibling("_info"), ownership.INFO, infos)
    outputs.rewrite(fit.session, fit.table.sibling("_summary"), ownership.SUMMARY, [summary])


def _write_models(fit: Fit, trials: Sequence[Trial], columns: tables.Columns) -> None:
    """Write the model table. No optimizer state is stored, since scripts drop only a model and its summary."""
    store.clear(fit.session, fit.table, columns)
    if fit.table.replace and (state := companions.find_ours(fit.session, fit.table, "_state")):
        tables.drop(fit.session, {state: ownership.STATE})
    for trial in trials:
        training = Training(trial.recipe, trial.learner.epochs, started_at=fit.start_time)
        model = Model(fit.blueprint(trial.configuration.model_id).json, fit.encoding, training)
        keys = {"mst_key": trial.key, "__dist_key__": trial.key}
        store.add(fit.session, fit.table, model, trial.learner.state.weights, columns=columns, other_values=keys)


def _info(fit: Fit, trial: Trial) -> OutputRow:
    model_id, compile_params, fit_params = trial.configuration
    info = OutputRow().add("integer", mst_key=trial.key, model_id=model_id)
    info.add("text", compile_params=compile_params, fit_params=fit_params, model_type=_MODEL_TYPE)
    info.add("float8", model_size=trial.learner.state.size("weights") / 1024)
    info.add("float8[]", metrics_elapsed_time=_elapsed_seconds(fit, trial))
    _add_metrics(info, trial)
    return info


def _summary_start(fit: Fit, selection_table: str | None) -> OutputRow:
    given = fit.arguments
    model = str(given.model).strip()
    info = f'{model[:-1]}_info"' if model.endswith('"') else f"{model}_info"
    summary = OutputRow().add("text", source_table=given.source_table, validation_table=given.validation_table)
    summary.add("text", model=given.model, model_info=info)
    outputs.add_varnames(summary, fit.encoding)
    return summary.add("text", model_arch_table=given.model_arch_table, model_selection_table=selection_table)


def _add_summary_end(summary: OutputRow, fit: Fit) -> None:
    summary.add("text", name=fit.arguments.name, description=fit.arguments.description)
    summary.add("timestamp", start_training_time=fit.start_time, end_training_time=now(fit.session))
    _add_version_and_class_counts(summary, fit)
    outputs.add_class_values(fit.session, summary, fit.encoding, _dependent_types(fit))
    _add_types_and_constant(summary, fit)


def _add_version_and_class_counts(summary: OutputRow, fit: Fit) -> None:
    summary.add("text", madlib_version=f"pgkeras {pgkeras.__version__}")
    summary.add("integer[]", num_classes=[target.width for target in fit.encoding.targets])


def _add_types_and_constant(summary: OutputRow, fit: Fit) -> None:
    summary.add("text[]", dependent_vartype=_dependent_types(fit))
    summary.add("real", normalizing_const=fit.source.summary.row["normalizing_const"])


def _add_metrics(row: OutputRow, trial: Trial) -> None:
    recipe = trial.recipe
    row.add("text[]", metrics_type=[str(call) for call in recipe.metrics] or None)
    row.add("text", loss_type=str(recipe.loss))
    for split in ("training", "validation"):
        scores = [epoch.evaluated[split] for epoch in trial.evaluated.values() if split in epoch.evaluated]
        metrics = [metric_value(recipe, each) for each in scores] if recipe.metrics else []
        losses = [each.loss for each in scores]
        row.add("float8", **{f"{split}_metrics_final": _last(metrics), f"{split}_loss_final": _last(losses)})
        row.add("float8[]", **{f"{split}_metrics": metrics or None, f"{split}_loss": losses or None})


def _last(values: Sequence[float]) -> float | None:
    return values[-1] if values else None


def _dependent_types(fit: Fit) -> list[str]:
    return list(fit.source.summary.row["dependent_vartype"])


def _elapsed_seconds(fit: Fit, trial: Trial) -> list[float]:
    return [epoch.ended - fit.started for epoch in trial.evaluated.values()]
