"""Which scores an epoch gets, and which results are refused."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from pgkeras.engine.driver.learner import Learner
from pgkeras.engine.driver.passes import Passes
from pgkeras.engine.packing.pack import TRAINING, VALIDATION
from pgkeras.engine.survey.targets import note_unknown_labels
from pgkeras.errors import DATA_EXCEPTION, OUT_OF_RANGE, PgKerasError
from pgkeras.spec.messages.passes import Scores

EpochScores = dict[Learner, dict[str, Scores]]
"""These are each learner's scores by split, which become Epoch.evaluated."""


class Evaluator(Protocol):
    def evaluate(self, passes: Passes, trained: Mapping[Learner, Scores], epoch: int, most_epochs: int) -> EpochScores:
        """Score an epoch.

        `trained` has the scores of the training pass. Epochs count from 1 in each call of Driver.train.
        """

    def conclude(self, passes: Passes, learners: Sequence[Learner]) -> None:
        """Check the states that are kept, once training is over."""


class EveryEpoch:
    """Evaluation as in Keras, which keeps the scores of the training pass and scores the validation rows."""

    def evaluate(self, passes: Passes, trained: Mapping[Learner, Scores], epoch: int, most_epochs: int) -> EpochScores:
        evaluated: EpochScores = {}
        for learner, scores in trained.items():
            _require_finite(scores, epoch)
            evaluated[learner] = {"training": scores}
            if passes.packed.total(VALIDATION):
                evaluated[learner]["validation"] = _validate(passes, learner, epoch)
        return evaluated

    def conclude(self, passes: Passes, learners: Sequence[Learner]) -> None:
        for learner in learners:
            _check_answers(passes, learner)


class LaterTrial:
    """Evaluation of a trial after the first, which may diverge without failing the fit."""

    def evaluate(self, passes: Passes, trained: Mapping[Learner, Scores], epoch: int, most_epochs: int) -> EpochScores:
        validated = passes.score(list(trained), VALIDATION)
        return {each: {"training": trained[each], "validation": scores} for each, scores in zip(trained, validated)}

    def conclude(self, passes: Passes, learners: Sequence[Learner]) -> None:
        pass


@dataclass(frozen=True)
class Rescoring:
    """Evaluation that scores each split again with the current weights, at intervals and after the last epoch."""

    interval: int | None
    refuses_divergence: bool
    """If this is false, a learner whose loss is NaN or infinite trains on, and ranks last."""

    def evaluate(self, passes: Passes, trained: Mapping[Learner, Scores], epoch: int, most_epochs: int) -> EpochScores:
        if self.refuses_divergence:
            for scores in trained.values():
                _require_finite(scores, epoch)
        learners = list(trained)
        evaluated: EpochScores = {learner: {} for learner in learners}
        if epoch == most_epochs or (self.interval and epoch % self.interval == 0):
            for name, split in (("training", TRAINING), ("validation", VALIDATION)):
                if passes.packed.total(split):
                    for learner, scores in zip(learners, passes.score(learners, split)):
                        evaluated[learner][name] = scores
        return evaluated

    def conclude(self, passes: Passes, learners: Sequence[Learner]) -> None:
        if self.refuses_divergence:
            for learner in learners:
                _require_finite(learner.history[-1].evaluated["training"], len(learner.history))


def _validate(passes: Passes, learner: Learner, epoch: int) -> Scores:
    (scores,) = passes.score([learner], VALIDATION)
    if scores.unknown_rows == scores.rows:
        raise PgKerasError(DATA_EXCEPTION, "none of the validation table's labels occurs in the training rows")
    if epoch == 1:
        note_unknown_labels(passes.cluster.session, scores.unknown_rows, "validation row")
    _require_finite(scores, epoch)
    return scores


def _check_answers(passes: Passes, learner: Learner) -> None:
    """Refuse weights that the last step broke, and warn of a network that gives one answer for everything."""
    for sample in (True, False):  # A sample nearly always shows that the answers vary, which saves the full pass.
        (scores,) = passes.score([learner], TRAINING, sample)
        if scores.rows:
            _require_finite(scores, len(learner.history))
            if scores.varied:
                return
    passes.cluster.session.warning(
        "the model gives every training row the same prediction; try more epochs, or another learning rate"
    )


def _require_finite(scores: Scores, epoch: int) -> None:
    if not math.isfinite(scores.loss):
        raise PgKerasError(
            OUT_OF_RANGE,
            f"the loss became NaN or infinite in epoch {epoch}",
            "No model was stored.",
            "Try a lower learning rate, such as optimizer := 'Adam(learning_rate=0.0001)'.",
        )
