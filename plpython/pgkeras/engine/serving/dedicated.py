"""Applying a stored model in this backend's dedicated worker, as opposed to a shared one."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from pgkeras.db.dialect import dialect
from pgkeras.db.session import Session
from pgkeras.engine.embedding.loading import hand_over_needed
from pgkeras.engine.serving import answers, cache, drift
from pgkeras.engine.serving.cache import Served
from pgkeras.engine.site import custom, lifecycle, steps
from pgkeras.engine.site.worker import Worker
from pgkeras.spec.messages import codec, serving
from pgkeras.spec.messages.profiling import BeginBinning
from pgkeras.spec.messages.request import Request
from pgkeras.spec.messages.serving import Applied, Evaluation, ModelChoice, ModelRequest
from pgkeras.spec.messages.site import FedWorkers

_MAX_PATIENT_BYTES = 1024**2
"""A cancel ends a worker that has a larger buffer, on which it might work for long."""
_MAX_PATIENT_TEXT_BYTES = 4096


def predict(
    session: Session, entry: Served, request: Callable[[str], ModelRequest], choice: ModelChoice | None = None
) -> Applied:
    with lifecycle.borrowed(session):
        on_gpu = _use_runtime(session, choice) if choice else False
        return _apply(session, entry, request, with_keras=on_gpu)


def require_loadable(session: Session, entry: Served) -> None:
    with lifecycle.borrowed(session) as worker:
        hand_over_needed(session, worker, entry.model.encoding.encoders, entry.model.table.schema)
        worker.ask_patiently(session, serving.FinishLoading(entry.token), _start_loading(session, worker, entry, False))


def begin_evaluation(session: Session, entry: Served, evaluation: Evaluation) -> None:
    with lifecycle.borrowed(session):
        on_gpu = _use_runtime(session, evaluation.model)
        worker = lifecycle.existing_worker(0)
        custom.hand_over(session, worker, entry.model.training.recipe)
        worker.collect(session)
        request = partial(serving.BeginEvaluation, layout=evaluation.layout, shuffles=evaluation.shuffles)
        _apply(session, entry, request, with_keras=on_gpu)


def begin_binning(session: Session, entry: Served, evaluation: Evaluation) -> None:
    columns = answers.profile_of(entry.model, "madlib_drift").columns
    with lifecycle.borrowed(session) as worker:
        hand_over_needed(session, worker, entry.model.encoding.encoders, entry.model.table.schema)
        worker.ask(session, BeginBinning(drift.with_null_flags(entry.model.encoding), columns))


def evaluate(session: Session, buffer: bytes) -> str:
    steps.send_buffer(session, lifecycle.existing_worker(0), buffer)
    return codec.to_text(FedWorkers([0]))


def _use_runtime(session: Session, choice: ModelChoice) -> bool:
    """Give this site's worker the runtime that the driver chose for it, and say whether that has a GPU."""
    if not choice.runtimes or cache.pinned(choice.token):
        return False
    site = dialect(session).current_site(session)
    if site >= len(choice.runtimes):
        return False
    # Where the driver is its own site, its job may hold this worker. Another job's stays as it is.
    if lifecycle.existing_worker(0).job in (None, choice.job):
        lifecycle.configure(session, 0, choice.runtimes[site])
    return choice.runtimes[site].gpu is not None


def _apply(session: Session, entry: Served, request_of: Callable[[str], ModelRequest], with_keras: bool) -> Applied:
    """Make a request of the model, loading it first if the worker lacks it."""
    worker = lifecycle.existing_worker(0)
    if encoders := entry.model.encoding.encoders:
        hand_over_needed(session, worker, encoders, entry.model.table.schema)
    request = request_of(f"{entry.token}-keras" if with_keras else entry.token)
    patient = len(request.to_frame().payload) <= (_MAX_PATIENT_TEXT_BYTES if encoders else _MAX_PATIENT_BYTES)
    if request.model in worker.models_sent:
        applied = worker.ask_patiently(session, request) if patient else worker.ask(session, request)
        if applied.found:
            return applied
    loading = _start_loading(session, worker, entry, with_keras)
    finish = serving.FinishLoading(request.model)
    worker.models_sent.add(request.model)
    if patient:  # The first request compiles the network, which can take as long as all the rest.
        return worker.ask_patiently(session, request, loading, finish)
    worker.ask_patiently(session, finish, loading)
    return worker.ask(session, request)


def _start_loading(session: Session, worker: Worker, entry: Served, with_keras: bool) -> Request[Any]:
    """Send all the weights but the last part, and return the request that has that part. Most models have only one."""
    model = entry.model
    worker.new_for_job = None  # Loading may fix its number of threads, as when a fit's source is a view that predicts.
    with dialect(session).reading_on_site(model.table):
        parts = iter(cache.weight_parts(session, entry))
        description = model.architecture, model.encoding, model.training.recipe, with_keras
        request: Request[None] = serving.BeginLoading(*description, next(parts, b""))
        for part in parts:
            worker.ask_patiently(session, request)
            request = serving.LoadWeights(part)
    return request
