"""Beginning, feeding and finishing a pass."""

from __future__ import annotations

from pgkeras.errors import WORKER_FAILED, PgKerasError
from pgkeras.spec.messages.codec import Message
from pgkeras.spec.messages.passes import BeginMeasuring, BeginScoring, BeginTraining, Feed, Finish, Scores, Summarise
from pgkeras.worker.data.measuring import MeasuringPass
from pgkeras.worker.handlers.context import Context, Pass


def begin_measuring(context: Context, request: BeginMeasuring) -> None:
    context.current_pass = MeasuringPass(request.encoding)


def begin_training(context: Context, request: BeginTraining) -> None:
    context.current_pass = context.job.training_pass(request.key, request.seed, request.iterations)


def begin_scoring(context: Context, request: BeginScoring) -> None:
    context.current_pass = context.job.scoring_pass(request.key)


def feed(context: Context, request: Feed) -> None:
    _begun_pass(context).feed(request.payload, request.keep_as)


def finish(context: Context, request: Finish) -> Message:
    finished = _begun_pass(context)
    context.current_pass = None
    return finished.finish()


def summarise(context: Context, request: Summarise) -> Scores:
    from pgkeras.worker.metrics import summary

    return summary.summarise(request.recipe, request.totals)


def _begun_pass(context: Context) -> Pass:
    if context.current_pass is None:
        raise PgKerasError(WORKER_FAILED, "the pgkeras worker was lost in the middle of a pass")
    return context.current_pass
