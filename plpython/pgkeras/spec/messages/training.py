"""Defining a job's networks on a worker, and moving their state."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to read a message, and lacks `X | None`.
from dataclasses import dataclass
from typing import Literal, Optional, Union

from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.codec import Message
from pgkeras.spec.messages.request import Bytes, Request
from pgkeras.spec.messages.serving import RowLayout
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe

Section = Literal["weights", "optimizer"]
"""A network's state has these two sections. Each is flat float32, and travels in parts."""


@dataclass(frozen=True)
class RoundPlan(Message):
    """How shards that train side by side share an epoch. The default is a learner that trains as if alone."""

    shards: int = 1
    rounds: int = 1
    most_beta_1: float = 1
    """This limits the momentum of Adam and of the optimizers that derive from it."""

    @property
    def momentum(self) -> float:
        """Return the momentum between rounds, which remembers about one epoch."""
        return 1 - 1 / self.rounds


ALONE = RoundPlan()


@dataclass
class Definition(Message):
    """All that it takes to build and compile a network."""

    architecture: Architecture
    recipe: Recipe
    encoding: Encoding
    seed: int
    batch_size: int
    is_brief: bool = False
    """This says whether the network trains for too few steps to repay XLA's compiling."""
    round_plan: RoundPlan = ALONE


@dataclass
class CompileAhead(Request[None]):
    """Compile a network early.

    This never fails, since nobody is waiting. Initialise meets the same fault and reports it.
    """

    definition: Definition


@dataclass
class Define(Request[None]):
    """Define a network, which later requests name by its key."""

    key: int
    definition: Definition


@dataclass
class Sampling(Message):
    """How a forecaster cuts windows from its buffers of series."""

    windows_per_series: float
    """This is the mean number of windows that a series gives in one epoch."""
    reach: int
    """Windows are cut from this many last steps of a series."""
    holds_out: bool
    """This says whether training stays clear of the ends that validation uses."""


Layout = Union[RowLayout, Sampling]


@dataclass
class UseEncoding(Request[None]):
    """Set how to read the buffers of the passes that follow. The worker drops the buffers that it has kept."""

    encoding: Encoding
    layout: Layout


@dataclass
class Span(Message):
    """A run of bytes in a state."""

    section: Section
    start: int
    stop: int


@dataclass
class Built(Message):
    keras_json: str
    weight_bytes: int
    optimizer_bytes: int
    is_trainable: bool
    trained_spans: list[Span]
    """These spans of the state hold the trainable weights."""


@dataclass
class Initialise(Request[Built]):
    """Make the network the current one, with the seed's weights unless the driver has `weight_bytes` of its own."""

    key: int
    weight_bytes: Optional[int]


@dataclass
class PutPart(Request[None]):
    """Overwrite a part of the current network's state."""

    section: Section
    offset: int
    payload: Payload


@dataclass
class GetPart(Request[Bytes]):
    section: Section
    offset: int


@dataclass
class AddToMean(Request[None]):
    """Move the running mean called `name` towards the payload's float32 values, by `share` of the way."""

    name: str
    share: float
    payload: Payload


@dataclass
class TakeMean(Request[Bytes]):
    name: str


@dataclass
class LookAhead(Request[Bytes]):
    """The payload is float32 values, and then as many earlier ones. Go on by `momentum` times the way between them."""

    momentum: float
    payload: Payload
