"""The epochs of one fit: when to stop, which weights to keep, and what to record."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field

from pgkeras.db.session import Row
from pgkeras.engine.driver.progress import Progress
from pgkeras.engine.driver.training import Learner, Scores, Trainer
from pgkeras.engine.packing.pack import TRAINING, VALIDATION, Packed
from pgkeras.engine.profile.targets import note_unknown_labels
from pgkeras.errors import DATA_EXCEPTION, OUT_OF_RANGE, PgKerasError

_LEAST_GAIN = 1e-4
"""Of the first epoch's loss. A smaller fall is kept, but buys no more patience."""


@dataclass
class Outcome:
    epochs: int = 0
    best_epoch: int = 0
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)
    """Of the epoch whose weights were kept, by split."""
    history: list[Row] = field(default_factory=list)


def run_epochs(trainer: Trainer, learner: Learner, packed: Packed, epochs: int, patience: int | None) -> Outcome:
    """With `patience`, stop after that many epochs without progress and leave the learner at its best."""
    progress = Progress(trainer.cluster.session, epochs, may_stop_early=patience is not None)
    outcome, best_state = Outcome(), None
    losses: list[float] = []
    mark, mark_epoch = math.inf, 0
    for epoch in range(1, epochs + 1):
        started = time.monotonic()
        scores = {"training": require_finite(trainer.train_epoch(learner, packed), epoch)}
        if packed.total(VALIDATION):
            scores["validation"] = _validate(trainer, learner, packed, epoch)
        seconds = time.monotonic() - started
        metrics = {split: {"loss": each.loss, **each.outputs[0]} for split, each in scores.items()}
        outcome.epochs = epoch
        outcome.history.extend(
            {"epoch": learner.epochs, "split": split, "metric": name, "value": value, "seconds": seconds}
            for split, each in metrics.items()
            for name, value in each.items()
        )
        loss = scores.get("validation", scores["training"]).loss
        if patience is None or loss < min(losses, default=math.inf):
            outcome.best_epoch, outcome.metrics = learner.epochs, metrics
            best_state = learner.state if patience is not None else None
        losses.append(loss)
        if loss < mark - _LEAST_GAIN * abs(losses[0]):
            mark, mark_epoch = loss, epoch
        last = epoch == epochs or (patience is not None and epoch - mark_epoch >= patience)
        progress.publish(epoch, loss, seconds)
        progress.notify(epoch, metrics, seconds, last)
        if last:
            break
    learner.state = best_state or learner.state
    check_answers(trainer, learner, packed, outcome.epochs)
    return outcome


def _validate(trainer: Trainer, learner: Learner, packed: Packed, epoch: int) -> Scores:
    scores = trainer.score([learner], packed, VALIDATION)[0]
    if scores.unknown_rows == scores.rows:
        raise PgKerasError(DATA_EXCEPTION, "none of the validation table's labels occurs in the training rows")
    if epoch == 1:
        note_unknown_labels(trainer.cluster.session, scores.unknown_rows, "validation row")
    return require_finite(scores, epoch)


def require_finite(scores: Scores, epoch: int) -> Scores:
    if not math.isfinite(scores.loss):
        raise PgKerasError(
            OUT_OF_RANGE,
            f"the loss became NaN or infinite in epoch {epoch}",
            "No model was stored.",
            "Try a lower learning rate, such as optimizer := 'Adam(learning_rate=0.0001)'.",
        )
    return scores


def check_answers(trainer: Trainer, learner: Learner, packed: Packed, epoch: int) -> None:
    """Refuse weights that the last step broke, and warn of a network that gives one answer for everything."""
    for sample in (True, False):
        scores = trainer.score([learner], packed, TRAINING, sample)[0]
        if scores.rows and require_finite(scores, epoch).varied:
            return
    trainer.cluster.session.warning(
        "the model gives every training row the same prediction; try more epochs, or another learning rate"
    )
