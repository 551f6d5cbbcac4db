"""Beginning, feeding and finishing a pass."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pgkeras import requests
from pgkeras.errors import WORKER_FAILED, PgKerasError
from pgkeras.spec.messages.codec import Message
from pgkeras.spec.messages.grouping import BeginGrouping
from pgkeras.spec.messages.passes import (
    BeginMeasuring,
    BeginScoring,
    BeginTraining,
    Cut,
    Feed,
    Finish,
    Jackknife,
    Jackknifed,
    KeptShard,
    Scored,
    ScoreKept,
    Scores,
    Summarise,
    TrainedState,
    TrainKept,
    buffer_name,
)
from pgkeras.spec.seeds import pass_seed
from pgkeras.tasks.worker import task_of
from pgkeras.worker.data.buffers import Pass
from pgkeras.worker.data.grouping import GroupingPass
from pgkeras.worker.handlers.context import Context

if TYPE_CHECKING:
    from pgkeras.worker.train.passes import TrainingPass


def begin_measuring(context: Context, request: BeginMeasuring) -> None:
    context.current_pass = task_of(request.encoding).measuring_pass(request.encoding)


def begin_grouping(context: Context, request: BeginGrouping) -> None:
    context.current_pass = GroupingPass(request)


def begin_training(context: Context, request: BeginTraining) -> None:
    context.current_pass = context.job.training_pass(request.key, request.seed, request.iterations)


def begin_scoring(context: Context, request: BeginScoring) -> None:
    context.current_pass = context.job.scoring_pass(request.key)


def feed(context: Context, request: Feed) -> None:
    current = _begun_pass(context)
    if request.cut:
        _as_training(current).feed(request.payload, request.keep_as, request.cut)
    else:
        current.feed(request.payload, request.keep_as)
    if request.keep_as and context.has_job:
        context.job.kept.add(request.keep_as)


def finish(context: Context, request: Finish) -> Message:
    finished = _begun_pass(context)
    context.current_pass = None
    return finished.finish()


def train_kept(context: Context, request: TrainKept) -> TrainedState:
    job = context.job
    seed = pass_seed(request.seed, request.epoch, request.rows.shard, request.round_number)
    training = job.training_pass(request.key, seed, request.iterations)
    job.write_state(request.payload)
    for name, cut in _kept_buffers(context, request.rows):
        training.feed(b"", name, cut)
    return TrainedState(training.finish(), job.read_state().view("uint8").data)


def score_kept(context: Context, request: ScoreKept) -> Scored:
    scoring = context.job.scoring_pass(request.key)
    context.job.write_state(request.payload)
    for name, _ in _kept_buffers(context, request.rows):
        scoring.feed(b"", name)
    return scoring.finish()


def summarise(context: Context, request: Summarise) -> Scores:
    from pgkeras.worker.metrics import summary

    return summary.summarise(request.recipe, request.totals)


def jackknife(context: Context, request: Jackknife) -> Jackknifed:
    from pgkeras.worker.metrics import summary

    return Jackknifed(summary.jackknifed(request.recipe, request.totals))


def _begun_pass(context: Context) -> Pass:
    if context.current_pass is None:
        raise PgKerasError(WORKER_FAILED, "the pgkeras worker was lost in the middle of a pass")
    return context.current_pass


def _as_training(current: Pass) -> TrainingPass:
    from pgkeras.worker.train.passes import TrainingPass

    if not isinstance(current, TrainingPass):
        raise requests.malformed("Only training takes a part of a buffer.")
    return current


def _kept_buffers(context: Context, rows: KeptShard) -> list[tuple[str, Cut]]:
    named = [(buffer_name(rows.name, rows.shard, cut.n), cut) for cut in rows.cuts]
    return [(name, cut) for name, cut in named if name in context.job.kept]
