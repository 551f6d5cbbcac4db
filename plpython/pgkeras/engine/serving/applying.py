"""A site's part in prediction and evaluation: applies a stored model in a worker, which keeps it loaded."""

from __future__ import annotations

import mmap
from array import array
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from pgkeras.db import models
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Table, find
from pgkeras.db.session import Row, Session
from pgkeras.engine.serving import cache
from pgkeras.engine.serving.cache import Served
from pgkeras.engine.site import shared
from pgkeras.engine.site.shared import SharedWorker
from pgkeras.spec import serialiser
from pgkeras.spec.messages import codec, serving
from pgkeras.spec.messages.serving import Applied, ModelChoice, ModelRequest, Prediction

# A shared worker answers one request at a time, so it gets only those that take some milliseconds.
QUICK_ROW_BYTES = 1024**2
_MAX_SHARED_BUFFER_BYTES = 32 * 1024
_SLICE_BYTES = 48 * 1024
_MOST_SLICES = 32

_noted_job: deque[str] = deque(maxlen=1)
"""This is the last job that was told of new groups, so that its other buffers add no NOTICE."""


class Guess(NamedTuple):
    """How a shared worker was last asked for a row's prediction. The next row under that name will likely be alike."""

    shared_name: str
    form: serving.RowForm

    def send_ahead(self, session: Session, row: bytes) -> None:
        """Have the worker predict while the backend checks the model. Only `predict_row` can collect the answer."""
        if len(row) <= _MAX_SHARED_BUFFER_BYTES:
            shared.send_ahead(session, serving.PredictRow(self.shared_name, self.form, row))


def predict_row(session: Session, entry: Served, row: bytes, form: serving.RowForm) -> list[float]:
    """Return the numbers that `form` asks for, from a row as JSON."""
    request = partial(serving.PredictRow, form=form, payload=row)
    return apply_to_row(session, entry, request, is_quick=len(row) <= QUICK_ROW_BYTES)


def apply_to_row(
    session: Session, entry: Served, request: Callable[[str], ModelRequest], is_quick: bool
) -> list[float]:
    answer = _in_shared_worker(session, entry, request) if is_quick else None
    if answer is None:
        from pgkeras.engine.serving import dedicated  # Importing this module late saves memory.

        answer = dedicated.predict(session, entry, request)
    return array("d", bytes(answer.payload)).tolist()


def predict_buffer(session: Session, request: str, buffer: bytes) -> str:
    """Predict for a buffer.

    The result is a float8[] as text, which the server reads faster than PL/Python converts lists.
    """
    prediction = codec.from_text(Prediction, request)
    entry = _chosen(session, prediction.model)
    to_worker = partial(serving.PredictBuffer, form=prediction.form, payload=buffer)
    answer = None
    if len(buffer) <= _MAX_SHARED_BUFFER_BYTES and not prediction.model.runtimes:
        answer = _in_shared_worker(session, entry, to_worker)
    if answer is None:
        from pgkeras.engine.serving import dedicated

        answer = dedicated.predict(session, entry, to_worker, prediction.model)
    if answer.warning:
        session.warning(answer.warning)
    if answer.has_new_groups and prediction.notes_new_groups and prediction.model.job not in _noted_job:
        _noted_job.append(prediction.model.job)
        session.notice("some rows are in groups that training never saw, and get the model of all the rows")
    return str(answer.payload, "ascii")


def evaluate_buffer(session: Session, state: Row | None, request: str, buffer: bytes) -> str:
    """Score a buffer, as the aggregate's transition function.

    The totals stay in the worker until the final function.
    """
    from pgkeras.engine.serving import dedicated

    if state is None:
        evaluation = codec.from_text(serving.Evaluation, request)
        begin = dedicated.begin_binning if evaluation.counts_bins else dedicated.begin_evaluation
        begin(session, _chosen(session, evaluation.model), evaluation)
    return dedicated.evaluate(session, buffer)


def _chosen(session: Session, choice: ModelChoice) -> Served:
    entry = cache.pinned(choice.token)
    if entry is None and (table := find(session, Table(choice.schema, choice.table))):
        entry = cache.served(session, table, choice.key)
    if not entry or entry.model.fit_id != choice.fit_id:
        raise models.replaced()
    return entry


def _in_shared_worker(session: Session, entry: Served, request: Callable[[str], ModelRequest]) -> Applied | None:
    """Make the request of a shared worker, or return None if the model does not suit one."""

    def apply(worker: SharedWorker) -> Applied | None:
        while entry.may_be_shared:
            if entry.shared_name and (applied := worker.ask(session, request(entry.shared_name))).found:
                return applied
            _share(session, worker, entry)
        return None

    return shared.using(session, apply) if entry.may_be_shared else None


def _share(session: Session, worker: SharedWorker, entry: Served) -> None:
    """Send the model to a shared worker.

    A backend learns its name there only by sending all of it, which proves access.
    """
    model = entry.model
    description = model.architecture_json, entry.encoding_json, serialiser.to_json(model.training.recipe)
    # Unlike the heap, mapped memory goes back to the system afterwards.
    weights = mmap.mmap(-1, model.inline_bytes or 0)
    with dialect(session).reading_on_site(model.table):
        for part in cache.weight_parts(session, entry, max(_SLICE_BYTES, len(weights) // _MOST_SLICES + 1)):
            if len(part) > len(weights) - weights.tell():
                raise models.replaced()
            weights.write(part)
    filled = memoryview(weights)[: weights.tell()]
    entry.shared_name = worker.ask(session, serving.ShareModel(*description, filled)).model
    entry.may_be_shared = entry.shared_name is not None
