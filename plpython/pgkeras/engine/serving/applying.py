"""A site's part in prediction and evaluation: applies a stored model in its worker, which keeps it loaded."""

from __future__ import annotations

from array import array

from pgkeras.db import models
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Table, find
from pgkeras.db.session import Row, Session
from pgkeras.engine.serving import cache
from pgkeras.engine.serving.cache import Served
from pgkeras.engine.site import custom, lifecycle, steps
from pgkeras.engine.site.worker import Worker
from pgkeras.protocol import Payload
from pgkeras.spec.messages import codec, serving
from pgkeras.spec.messages.site import Evaluation, FedLanes, ModelChoice, Prediction


def predict_row(session: Session, entry: Served, row: str, form: str) -> list[float]:
    """The numbers that `form` asks for, from a row as JSON."""
    answer = _apply(session, entry, serving.PredictRow(entry.token, form, row.encode()), with_keras=False)
    return array("d", bytes(answer)).tolist()


def predict_buffer(session: Session, request: str, buffer: bytes) -> str:
    """The text of a float8[], which the server reads several times faster than PL/Python converts a list."""
    prediction = codec.from_text(Prediction, request)
    entry = _chosen(session, prediction.model)
    on_gpu = _use_runtime(session, prediction.model)
    to_worker = serving.PredictBuffer(_name_in_worker(entry, on_gpu), prediction.form, buffer)
    return str(_apply(session, entry, to_worker, with_keras=on_gpu), "ascii")


def evaluate_buffer(session: Session, state: Row | None, request: str, buffer: bytes) -> str:
    """The transition function. The totals stay in the worker until the final function asks for them."""
    if state is None:
        _begin_evaluation(session, codec.from_text(Evaluation, request))
    steps.send_buffer(session, lifecycle.worker(), buffer)
    return codec.to_text(FedLanes([0]))


def _begin_evaluation(session: Session, evaluation: Evaluation) -> None:
    entry = _chosen(session, evaluation.model)
    _use_runtime(session, evaluation.model)
    worker = lifecycle.resting_worker()
    custom.hand_over(session, worker, entry.model.training.recipe)
    worker.collect(session)
    name = _name_in_worker(entry, with_keras=True)
    _apply(session, entry, serving.BeginEvaluation(name, evaluation.layout, evaluation.shuffles), with_keras=True)


def _name_in_worker(entry: Served, with_keras: bool) -> str:
    return f"{entry.token}-keras" if with_keras else entry.token


def _apply(session: Session, entry: Served, request: serving.ModelRequest, with_keras: bool) -> Payload:
    """Make a request of the model, loading it first if the worker lacks it."""
    worker = lifecycle.resting_worker()
    applied = worker.ask(session, request)
    if not applied.found:
        _load(session, worker, entry, request.model, with_keras)
        applied = worker.ask(session, request)
    return applied.payload


def _chosen(session: Session, choice: ModelChoice) -> Served:
    entry = cache.pinned(choice.token)
    if entry is None and (table := find(session, Table(choice.schema, choice.table))):
        entry = cache.served(session, table, choice.key)
    if not entry or entry.model.fit_id != choice.fit_id:
        raise models.replaced()
    return entry


def _use_runtime(session: Session, choice: ModelChoice) -> bool:
    """Give this site's worker the runtime that the driver chose for it, and say whether that has a GPU."""
    if not choice.runtimes or cache.pinned(choice.token):
        return False
    site = dialect(session).current_site(session)
    if site >= len(choice.runtimes):
        return False
    worker = lifecycle.worker()
    # Where the driver is its own site, its job holds this worker. Another job's, or a busy one, stays as it is.
    if worker.job == choice.job or not (worker.job or worker.busy):
        lifecycle.configure(session, 0, choice.runtimes[site])
    return choice.runtimes[site].gpu is not None


def _load(session: Session, worker: Worker, entry: Served, name: str, with_keras: bool) -> None:
    model = entry.model
    worker.new_for_job = None  # Loading may settle its threads, as when a fit's source is a view that predicts.
    worker.ask(session, serving.BeginLoading(model.architecture, model.encoding, model.training.recipe, with_keras))
    with dialect(session).reading_on_site(model.table):
        for part in cache.weight_parts(session, entry):
            worker.ask(session, serving.LoadWeights(part))
    worker.ask(session, serving.FinishLoading(name))
