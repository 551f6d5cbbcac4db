"""A network in training. Between passes, the driver holds its state."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from pgkeras.spec.messages.passes import Scores
from pgkeras.spec.messages.training import ALONE, RoundPlan, Section, Span
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe
from pgkeras.spec.serialiser import Message

SECTIONS: tuple[Section, ...] = ("weights", "optimizer")


@dataclass(eq=False)
class State:
    """Weights and optimizer slots, as flat float32 in parts. Having no optimizer parts means a new optimizer.

    Training makes a new State and leaves the old one as it was, so identity tells which state a worker has.
    """

    weights: list[bytes] = field(default_factory=list)
    optimizer: list[bytes] = field(default_factory=list)
    iterations: int = 0
    """This is the optimizer's count of steps."""
    previous_mean: list[bytes] = field(default_factory=list)
    """These are the trained weights one round of averaging earlier, from which the momentum is computed."""

    def parts(self, section: Section) -> list[bytes]:
        return self.weights if section == "weights" else self.optimizer

    def size(self, section: Section) -> int:
        return sum(len(part) for part in self.parts(section))


@dataclass
class Epoch(Message):
    number: int
    """Epochs count from 1, and the count includes those before a warm start."""
    trained: Scores
    """These are the scores of the training pass, during which the weights changed."""
    evaluated: dict[str, Scores]
    """These are the scores under "training" and "validation". There are none if the epoch was not evaluated."""
    seconds: float
    ended: float
    """This is the value of time.monotonic() when the epoch ended."""

    @property
    def loss(self) -> float:
        """Return the validation loss, or the training loss if there are no validation rows."""
        return (self.evaluated.get("validation") or self.evaluated.get("training") or self.trained).loss


@dataclass(eq=False)
class Learner:
    """A network in training. If its state has no weights, they are drawn from the seed."""

    architecture: Architecture
    recipe: Recipe
    state: State = field(default_factory=State)
    epochs: int = 0
    """The count includes the epochs before a warm start."""
    is_brief: bool = False
    """The driver copies this to Definition.is_brief."""
    draw: int = 0
    """Learners with different draws start from different weights."""
    history: list[Epoch] = field(default_factory=list)
    """These are the epochs of this job."""
    kept: Epoch | None = None
    """This is the epoch that produced the present state."""
    best_state: State = field(default_factory=State)
    """During a run that may stop early, this is the state after its best epoch so far."""
    keras_json: str = ""
    """This is the built network's to_json(), once the learner is enrolled."""
    sizes: dict[Section, int] = field(default_factory=dict)
    """These are the bytes of each section, once the learner is enrolled."""
    trained_spans: list[Span] = field(default_factory=list)
    """This says where the trained weights lie in the state. Driver.enrol learns that from a worker."""
    round_plan: RoundPlan = ALONE
    """This is the plan that the workers were last sent."""

    @property
    def ranking_loss(self) -> float:
        """Return the loss to rank by, which puts a diverged learner last."""
        return self.kept.loss if self.kept and math.isfinite(self.kept.loss) else math.inf
