"""When training stops, and which epoch's state is kept."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pgkeras.engine.driver.learner import Epoch, Learner, State

_LEAST_GAIN = 1e-4
"""A gain is a fall by this share of the first epoch's loss. A smaller fall does not reset the patience."""


class Stopping(Protocol):
    most_epochs: int
    may_stop_early: bool

    def should_stop(self, learners: Sequence[Learner]) -> bool:
        """Called after every epoch, the last included."""

    def conclude(self, learners: Sequence[Learner]) -> None:
        """Leave each learner with the state to keep."""


class FixedEpochs:
    may_stop_early = False

    def __init__(self, epochs: int) -> None:
        self.most_epochs = epochs

    def should_stop(self, learners: Sequence[Learner]) -> bool:
        return False

    def conclude(self, learners: Sequence[Learner]) -> None:
        pass


@dataclass
class _Best:
    epoch: Epoch | None = None
    state: State | None = None
    loss_at_last_gain: float = math.inf
    epochs_without_gain: int = 0


class Patience:
    """Stops once no learner has gained for `patience` epochs, and takes each back to its best epoch."""

    may_stop_early = True

    def __init__(self, most_epochs: int, patience: int, least_gain: float = 0) -> None:
        """A fall of less than `least_gain`, as a share of the loss, is no gain either."""
        self._least_gain = least_gain
        self.most_epochs = most_epochs
        self._patience = patience
        self._best: dict[Learner, _Best] = defaultdict(_Best)

    def should_stop(self, learners: Sequence[Learner]) -> bool:
        for learner in learners:
            self._note_epoch(learner)
        return all(self._best[learner].epochs_without_gain >= self._patience for learner in learners)

    def conclude(self, learners: Sequence[Learner]) -> None:
        for learner in learners:
            best = self._best[learner]
            if best.state is not None:
                learner.state = best.state
                learner.kept = best.epoch

    def _note_epoch(self, learner: Learner) -> None:
        best, latest = self._best[learner], learner.history[-1]
        if latest.loss < (best.epoch.loss if best.epoch else math.inf):
            best.epoch = latest
            best.state = learner.state
        least_fall = max(_LEAST_GAIN * abs(learner.history[0].loss), self._least_gain * abs(latest.loss))
        if latest.loss < best.loss_at_last_gain - least_fall:
            best.loss_at_last_gain = latest.loss
            best.epochs_without_gain = 0
        else:
            best.epochs_without_gain += 1


class Pruning:
    """Adds to another rule: a trial stops if it diverges, or if a third of its rivals did better in as many epochs."""

    may_stop_early = True

    def __init__(self, otherwise: Stopping, rivals: Sequence[Learner], grace_epochs: int) -> None:
        self.most_epochs = otherwise.most_epochs
        self.outcome = "finished"
        self._otherwise = otherwise
        self._rivals = rivals
        self._grace_epochs = grace_epochs

    def should_stop(self, learners: Sequence[Learner]) -> bool:
        (learner,) = learners
        epochs = len(learner.history)
        if not math.isfinite(learner.history[-1].loss):
            self.outcome = "diverged"
        elif self._otherwise.should_stop(learners) or epochs == self.most_epochs:
            return True
        elif epochs >= self._grace_epochs and self._rivals:
            losses = sorted(_least_loss(rival, epochs) for rival in self._rivals)
            if _least_loss(learner, epochs) > losses[len(losses) // 3]:
                self.outcome = "given up"
        return self.outcome != "finished"

    def conclude(self, learners: Sequence[Learner]) -> None:
        self._otherwise.conclude(learners)


def _least_loss(learner: Learner, epochs: int) -> float:
    return min((epoch.loss for epoch in learner.history[:epochs] if math.isfinite(epoch.loss)), default=math.inf)
