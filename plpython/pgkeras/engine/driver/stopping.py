"""When training stops, and which epoch's state is kept.

A rule reads only the learners' histories and holds no state, so a stored fit can resume under it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from pgkeras.engine.driver.learner import Epoch, Learner
from pgkeras.spec.stopping import best_position, epochs_without_gain, with_gap_penalty


class Stopping(Protocol):
    may_stop_early: ClassVar[bool]

    @property
    def most_epochs(self) -> int: ...

    def should_stop(self, learners: Sequence[Learner]) -> bool: ...

    def best_epoch(self, learner: Learner) -> Epoch | None:
        """Return the epoch to go back to at the end, or None to keep the latest."""


@dataclass(frozen=True)
class FixedEpochs:
    may_stop_early: ClassVar[bool] = False
    most_epochs: int

    def should_stop(self, learners: Sequence[Learner]) -> bool:
        return False

    def best_epoch(self, learner: Learner) -> Epoch | None:
        return None


@dataclass(frozen=True)
class Patience:
    """Early stopping once no learner has improved for `patience` epochs, which takes each back to its best epoch."""

    may_stop_early: ClassVar[bool] = True
    most_epochs: int
    patience: int
    least_gain: float = 0
    """A fall of less than this share of the loss is no gain either."""
    tolerance: float = 0
    """If set, the best epoch is the latest whose loss exceeds the least by at most this share."""
    gap_penalty: float = 0
    """In choosing the best epoch, this share of the loss's excess over the training loss is added to it."""

    def should_stop(self, learners: Sequence[Learner]) -> bool:
        return all(epochs_without_gain(_losses(learner), self.least_gain) >= self.patience for learner in learners)

    def best_epoch(self, learner: Learner) -> Epoch | None:
        losses = [with_gap_penalty(each.loss, each.trained.loss, self.gap_penalty) for each in learner.history]
        best = best_position(losses, self.tolerance)
        return None if best is None else learner.history[best]


@dataclass(frozen=True)
class Pruning:
    """A rule that also stops a trial if it diverges, or if a third of the other trials did better in as many epochs."""

    may_stop_early: ClassVar[bool] = True
    otherwise: Stopping
    rivals: Sequence[Learner]
    grace_epochs: int

    @property
    def most_epochs(self) -> int:
        return self.otherwise.most_epochs

    def should_stop(self, learners: Sequence[Learner]) -> bool:
        (learner,) = learners
        return self.outcome(learner) is not None

    def best_epoch(self, learner: Learner) -> Epoch | None:
        return self.otherwise.best_epoch(learner)

    def outcome(self, learner: Learner) -> str | None:
        """Return why the trial stops after its latest epoch, or None if it goes on."""
        epochs = len(learner.history)
        if not math.isfinite(learner.history[-1].loss):
            return "diverged"
        if self.otherwise.should_stop([learner]) or epochs == self.most_epochs:
            return "finished"
        if epochs >= self.grace_epochs and self.rivals:
            losses = sorted(_least_loss(rival, epochs) for rival in self.rivals)
            if _least_loss(learner, epochs) > losses[len(losses) // 3]:
                return "given up"
        return None


def _least_loss(learner: Learner, epochs: int) -> float:
    return min((epoch.loss for epoch in _finite(learner.history[:epochs])), default=math.inf)


def _finite(history: Sequence[Epoch]) -> list[Epoch]:
    return [epoch for epoch in history if math.isfinite(epoch.loss)]


def _losses(learner: Learner) -> list[float]:
    return [epoch.loss for epoch in learner.history]
