"""Loading a stored model into a worker, and applying it."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to read a message, and lacks `X | None`.
from dataclasses import dataclass
from typing import Optional

from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.codec import Message
from pgkeras.spec.messages.request import Request
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe


@dataclass
class BeginLoading(Request[None]):
    architecture: Architecture
    encoding: Encoding
    recipe: Recipe
    with_keras: bool
    """Even if numpy could run the network."""


@dataclass
class LoadWeights(Request[None]):
    """The next part."""

    payload: Payload


@dataclass
class FinishLoading(Request[None]):
    model: str
    """The name that later requests give it."""


@dataclass
class Applied(Message):
    found: bool
    """False if the worker does not have the model, and so did nothing."""
    payload: Payload = b""


@dataclass
class ModelRequest(Request[Applied]):
    model: str


@dataclass
class PredictRow(ModelRequest):
    """From a row as JSON to float64 numbers. worker/model/answers.py lists the forms."""

    form: str
    payload: Payload


@dataclass
class PredictBuffer(ModelRequest):
    """From records to the text of a float8[]."""

    form: str
    payload: Payload


@dataclass
class Shuffles(Message):
    seed: int
    repeats: int


@dataclass
class BeginEvaluation(ModelRequest):
    """A pass that ends in Scored, or with `shuffles` in Rises."""

    layout: str
    shuffles: Optional[Shuffles]


@dataclass
class Rises(Message):
    rows: int
    rises: list[list[float]]
    """For each feature and repeat, how much shuffling that feature adds to the sum of the losses."""
