"""madlib_fit."""

from __future__ import annotations

import time
from dataclasses import asdict
from typing import Any

from pgkeras import requests
from pgkeras.api import history
from pgkeras.tasks.anomaly.backend import task as unlabelled
from pgkeras.tasks.supervised.backend import warm_start
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.selection import select_columns
from pgkeras.tasks.supervised.backend.trainer import Fitted, trained
from pgkeras.db import names, store
from pgkeras.db.session import Row, Session
from pgkeras.entry import entry

_EXISTS_HINT = "Pass replace := true to overwrite the model, or warm_start := true to train it further."


@entry
def fit(session: Session, **arguments: Any) -> Row:
    started = time.monotonic()
    options = requests.apply(Options, **arguments)
    relation = names.existing(session, options.source)
    if options.validation_table is not None:
        names.existing(session, options.validation_table)
    stand_in = unlabelled.target_for(session, relation) if options.finds_anomalies else None
    selection = select_columns(session, options, relation, stand_in)
    table = store.claim(
        session, options.model, bool(options.replace), ["_summary", "_state"], _EXISTS_HINT, bool(options.warm_start)
    )
    previous = warm_start.previous_model(session, options, selection) if options.warm_start else None
    if previous:
        selection = warm_start.own_columns(session, previous, relation, selection)
        options = warm_start.with_earlier_split(options, history.stored_arguments(session, previous.table))

    with trained(session, options, relation, selection, previous) as fitted:
        result = _result(table, fitted, time.monotonic() - started)
        epochs = [*(history.stored_history(session, previous.table) if previous else []), *fitted.outcome.history]
        store.clear(session, table)
        state = fitted.learner.state
        store.add(session, table, fitted.model, state.weights, state.optimizer, previous_mean=state.previous_mean)
        given = {name: value for name, value in asdict(options).items() if value is not None}
        noted = {**fitted.plan.arguments(options), "given": given, "tried": fitted.trials}
        history.write_summary(session, table, str(relation), selection.target.name, result, noted, epochs)
    return result


def _result(table: names.Table, fitted: Fitted, seconds: float) -> Row:
    encoding, outcome = fitted.model.encoding, fitted.outcome
    result = {
        "model": str(table),
        "task": encoding.targets[0].TASK,
        "features": [feature.name for feature in encoding.features],
        "rows": fitted.rows,
        "validation_rows": fitted.validation_rows,
        "epochs": outcome.epochs,
        "best_epoch": outcome.best_epoch,
        "metrics": outcome.metrics["training"],
        "validation_metrics": outcome.metrics.get("validation"),
        "seconds": round(seconds, 3),
    }
    if fitted.trials:
        result["best_trial"] = min((trial["loss"], trial["trial"]) for trial in fitted.trials if trial["chosen"])[1]
    return result
