"""Measuring the groups of group_by, and training a batch of them in one worker."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to read a message, and lacks `X | None`.
from dataclasses import dataclass, field
from typing import Any, Literal, Optional

from pgkeras.protocol import Payload
from pgkeras.spec.calls import Call
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.groups import Group
from pgkeras.spec.messages.codec import Message
from pgkeras.spec.messages.passes import Scores, Totals
from pgkeras.spec.messages.request import Request
from pgkeras.spec.messages.training import Definition

Split = Literal["training", "validation", "gap"]


@dataclass
class BeginMeasuringGroups(Request[None]):
    """Begin a pass whose result is MeasuredGroups."""

    encoding: Encoding


@dataclass
class MeasuredGroup(Message):
    codes: list[int]
    rows: int
    """Rows of weight 0 are not counted."""
    classes: list[list[int]]
    """These are the classes that occur, each with its rows."""
    report: Optional[dict[str, Any]]
    """A regression has the report of its target's measurer."""


@dataclass
class MeasuredGroups(Message):
    groups: list[MeasuredGroup]


@dataclass
class BeginGathering(Request[None]):
    """Begin a pass that keeps one split's records by group, until TrainGroups. Its result is Gathered."""

    encoding: Encoding
    split: Split


@dataclass
class Gathered(Message):
    pass


@dataclass
class GroupSchedule(Message):
    """How long a group trains. It is validated once in a *period* of some epochs, and the other counts are periods."""

    epochs_in_period: int
    most_periods: int
    patience: Optional[int]
    """None turns early stopping off."""
    least_gain: float
    tolerance: float
    final_share: float
    """The group goes on from its best period on all its rows, for this many periods for each one that it took."""
    least_final_periods: int
    own_validation_share: float = 0
    """If this is set, the fit's split does not suit the group, which holds out this share of its rows instead."""
    gap_penalty: float = 0
    """This is Patience.gap_penalty."""
    optimizer: Optional[Call] = None
    """This takes the place of the recipe's."""


@dataclass
class Adjustment(Message):
    """How the shared start is adjusted to a group. One that trains keeps the result unless it does better."""

    trust: Optional[float]
    """This is the weight of the group's own mean. It is None if the loss is not one for a mean."""
    ends_on_all_rows: bool


@dataclass
class GroupPlan(Message):
    group: Group
    seed: int
    schedule: Optional[GroupSchedule]
    adjustment: Optional[Adjustment]
    """With neither of these, the group is only scored, with the model of all the rows."""


@dataclass
class TrainedGroup(Message):
    totals: dict[str, Totals] = field(default_factory=dict)
    """These are the totals at the best epoch, by split. They are on the scale of all the rows, so they add up."""
    scores: dict[str, Scores] = field(default_factory=dict)
    epochs: int = 0
    best_epoch: int = 0
    means: list[list[float]] = field(default_factory=list)
    """These are Scores.means of the final weights, on the rows that they were trained on."""
    errors: list[float] = field(default_factory=list)
    """In a regression on one number, these are the absolute errors of some validation rows.

    A group that falls back has those of the rows that it was adjusted to.
    """


@dataclass
class TrainedGroups(Message):
    groups: list[TrainedGroup]
    payload: Payload
    """The payload has the weights of each group that had a schedule or an adjustment."""


@dataclass
class TrainGroups(Request[TrainedGroups]):
    """Train each of the gathered groups from start to end."""

    definition: Definition
    buffer_rows: int
    plans: list[GroupPlan]
    payload: Payload
    """The payload has three sets of weights: the model of all the rows, the shared start, and the untrained network."""
