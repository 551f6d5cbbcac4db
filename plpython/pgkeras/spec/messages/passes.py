"""A pass: one request begins it, Feed brings each buffer, and Finish gives its result."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to read a message, and lacks `X | None`.
from dataclasses import dataclass, field
from typing import Any, Optional

from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.codec import JsonObject, Message
from pgkeras.spec.messages.request import Request
from pgkeras.spec.recipe import Recipe

Totals = JsonObject
"""What one shard adds to the loss and the metrics. Only worker/metrics looks inside."""


@dataclass
class Cut(Message):
    """The part of buffer `n` that one round trains on, between two shares of its rows."""

    n: int
    start: float
    stop: float
    seed: int
    """Orders the rows alike for all the rounds that share the buffer."""

    @property
    def is_whole(self) -> bool:
        return (self.start, self.stop) == (0, 1)


@dataclass
class Feed(Request[None]):
    keep_as: Optional[str]
    """A name for the worker to keep the buffer under. Once it is kept, the payload may be empty."""
    payload: Payload
    cut: Optional[Cut] = None
    """Only a training pass cuts its buffers. None stands for the whole buffer."""


@dataclass
class Finish(Request[Message]):
    """The reply is the result that the beginning of the pass names."""


@dataclass
class BeginMeasuring(Request[None]):
    """Ends in Measured. It needs no network, and leaves the worker's runtime open."""

    encoding: Encoding


@dataclass
class Measured(Message):
    reports: list[Any]
    """There is one report for each feature and target. Only its kind of column looks inside."""


@dataclass
class BeginTraining(Request[None]):
    """Ends in Trained."""

    key: int
    seed: int
    iterations: Optional[int]
    """The optimizer's count of steps so far. None starts a new optimizer."""


@dataclass
class Trained(Message):
    totals: Totals
    rows: int
    iterations: int


@dataclass
class BeginScoring(Request[None]):
    """Ends in Scored."""

    key: int


@dataclass
class Scored(Message):
    totals: Totals


@dataclass
class KeptShard(Message):
    """A shard whose buffers the worker has kept."""

    name: str
    shard: int
    """A site adds its own number, so that one request serves them all."""
    cuts: list[Cut]
    """The cuts are in the order of reading. A shard may lack some of these buffers."""


@dataclass
class TrainedState(Message):
    trained: Trained
    payload: Payload
    """The weights, and then the optimizer's slots."""


@dataclass
class TrainKept(Request[TrainedState]):
    """A whole pass in one request, for a state of at most one part."""

    key: int
    rows: KeptShard
    seed: int
    epoch: int
    round_number: int
    iterations: Optional[int]
    """This has the meaning of BeginTraining.iterations."""
    payload: Payload
    """The weights, and then any slots. Empty if the worker has them."""


@dataclass
class ScoreKept(Request[Scored]):
    """The same for scoring."""

    key: int
    rows: KeptShard
    payload: Payload


def buffer_name(name: str, shard: int, n: int) -> str:
    """What a worker keeps a buffer under."""
    return f"{name} {shard} {n}"


@dataclass
class Scores(Message):
    rows: int
    loss: float
    outputs: list[dict[str, float]]
    """For each output: pgkeras's metrics for the task, then the recipe's under str(call)."""
    varied: bool
    """Whether the rows got more than one answer."""
    unknown_rows: int
    """Rows whose label training never saw."""
    means: list[list[float]] = field(default_factory=list)
    """A regression's mean truths and then its mean predictions, on the network's scale and without outliers."""


@dataclass
class Summarise(Request[Scores]):
    """Turn the totals of all the shards into the scores of the whole table."""

    recipe: Recipe
    totals: list[Totals]


@dataclass
class Jackknifed(Message):
    scores: list[Scores]
    """These are the scores of all the blocks, and then, if there are several, of all but each in turn."""


@dataclass
class Jackknife(Request[Jackknifed]):
    recipe: Recipe
    totals: list[Totals]
    """Each block of rows has its totals."""
