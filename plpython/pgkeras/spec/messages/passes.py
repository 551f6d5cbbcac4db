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
"""These totals are what one shard adds to the loss and the metrics. Only worker/metrics looks inside."""


@dataclass
class Cut(Message):
    """The part of buffer `n` that one round trains on, between two shares of its rows."""

    n: int
    start: float
    stop: float
    seed: int
    """This seed orders the rows alike for all the rounds that share the buffer."""

    @property
    def is_whole(self) -> bool:
        return (self.start, self.stop) == (0, 1)


@dataclass
class Feed(Request[None]):
    keep_as: Optional[str]
    """The worker keeps the buffer under this name. Once it is kept, the payload may be empty."""
    payload: Payload
    cut: Optional[Cut] = None
    """Only a training pass cuts its buffers. None stands for the whole buffer."""


@dataclass
class Finish(Request[Message]):
    """End the pass. The request that began it says which type the reply has."""


@dataclass
class BeginMeasuring(Request[None]):
    """Begin a measuring pass, whose result is Measured. It needs no network, and does not fix the worker's runtime."""

    encoding: Encoding


@dataclass
class Measured(Message):
    reports: list[Any]
    """There is one report for each feature and target. Only its kind of column looks inside."""


@dataclass
class BeginTraining(Request[None]):
    """Begin a training pass, whose result is Trained."""

    key: int
    seed: int
    iterations: Optional[int]
    """This is the optimizer's count of steps so far. None starts a new optimizer."""


@dataclass
class Trained(Message):
    totals: Totals
    rows: int
    iterations: int


@dataclass
class BeginScoring(Request[None]):
    """Begin a scoring pass, whose result is Scored."""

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
    """The payload has the weights, and then the optimizer's slots."""


@dataclass
class TrainKept(Request[TrainedState]):
    """Run a whole training pass over kept buffers in one request, for a state of at most one part."""

    key: int
    rows: KeptShard
    seed: int
    epoch: int
    round_number: int
    iterations: Optional[int]
    """This has the meaning of BeginTraining.iterations."""
    payload: Payload
    """The payload has the weights, and then any optimizer slots. It is empty if the worker has them."""


@dataclass
class ScoreKept(Request[Scored]):
    """Run a whole scoring pass over kept buffers in one request."""

    key: int
    rows: KeptShard
    payload: Payload


def buffer_name(name: str, shard: int, n: int) -> str:
    """Return the name that a worker keeps a buffer under."""
    return f"{name} {shard} {n}"


@dataclass
class Scores(Message):
    rows: int
    loss: float
    outputs: list[dict[str, float]]
    """Each output has pgkeras's metrics for the task, and then the recipe's under str(call)."""
    varied: bool
    """This says whether the rows got more than one answer."""
    unknown_rows: int
    """This counts the rows whose label training never saw."""
    means: list[list[float]] = field(default_factory=list)
    """These are a regression's mean truths and then its mean predictions.

    They are on the network's scale and without outliers.
    """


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
