"""Making a model's profile at the end of a fit, and using it later."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to read a message, and lacks `X | None`.
from dataclasses import dataclass
from typing import Optional

from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.codec import Message
from pgkeras.spec.messages.request import Request
from pgkeras.spec.messages.serving import ModelRequest
from pgkeras.spec.profile import ColumnProfile, Profile


@dataclass
class BeginProfiling(Request[None]):
    """A pass over some training buffers and then some validation buffers, which ends in Profiled."""

    key: int
    encoding: Encoding
    training_buffers: int
    most_rows: int
    """The profile uses at most this many rows of each split."""
    later_rows: float = 0
    """For each training row, this many validation rows were trained on in the final epochs."""


@dataclass
class Profiled(Message):
    profile: Profile
    guesses_as_well: bool
    """This says whether the model fails to beat one answer for all the rows."""
    giveaways: list[int]
    """These features predict the target almost perfectly by themselves, which suggests leakage."""
    output_landmarks: Optional[list[float]]
    """If the network has one output unit, these are its median and 99th percentile on the training rows."""


@dataclass
class BeginBinning(Request[None]):
    """A pass that ends in Binned. The encoding's one target is the set of the features that are NULL."""

    encoding: Encoding
    columns: list[ColumnProfile]


@dataclass
class Binned(Message):
    counts: list[list[list[int]]]
    """The counts are indexed by feature, histogram and bin."""


@dataclass
class ExplainRow(ModelRequest):
    """Turn a JSON row into float64 numbers.

    They are the label's position, the baseline, the prediction and the contributions.
    """

    references: str
    weights: list[float]
    label: Optional[int]
    """This is the position of the label to explain.

    None stands for the likeliest, or for the first of several numbers.
    """
    payload: Payload


@dataclass
class PredictNoise(ModelRequest):
    """Turn a JSON row into float64 numbers: the prediction, its noise, and the value of each of the `features`.

    The other lists are those of a Noise.
    """

    positions: list[int]
    thresholds: list[float]
    rises: list[float]
    features: list[int]
    payload: Payload
