"""Requests that stand alone: files, descriptions, checks, custom functions and suggestions."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to read a message, and lacks `X | None`.
from dataclasses import dataclass
from typing import Any, Optional

from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.codec import JsonObject, Message
from pgkeras.spec.messages.request import Bytes, Request
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe


@dataclass
class Layers(Message):
    rows: list[JsonObject]
    """These are the rows that madlib_describe returns."""


@dataclass
class DescribeLayers(Request[Layers]):
    architecture: Architecture


@dataclass
class ExportFile(Request[Bytes]):
    """Turn weights into a .keras file."""

    NEEDS_KERAS = True
    architecture: Architecture
    manifest: JsonObject
    payload: Payload


@dataclass
class GrowWeights(Request[Bytes]):
    """Turn a model's weights into those of a network that has more inputs, and gives the same predictions."""

    NEEDS_KERAS = True
    architecture: Architecture
    encoding: Encoding
    grown_architecture: Architecture
    grown_encoding: Encoding
    payload: Payload


@dataclass
class ReorderWeights(Request[Bytes]):
    """Put the weights of a Keras 2 architecture in Keras 3's order."""

    NEEDS_KERAS = True
    architecture: Architecture
    payload: Payload


@dataclass
class Imported(Message):
    """An imported model, whose weights are the payload."""

    architecture_json: str
    manifest: Any
    """Only a file that pgkeras exported has a manifest. The caller must check its contents."""
    output_shapes: list[Any]
    payload: Payload


@dataclass
class ImportFile(Request[Imported]):
    NEEDS_KERAS = True
    payload: Payload


@dataclass
class MakeBlocks(Request[Bytes]):
    """Turn records into the blocks of MADlib's packed tables."""

    encoding: Encoding
    payload: Payload


@dataclass
class Gpus(Message):
    descriptions: list[str]


@dataclass
class ListGpus(Request[Gpus]):
    source: str


@dataclass
class CheckRecipe(Request[None]):
    """Check that Keras knows the optimizer, the loss and the metrics."""

    NEEDS_KERAS = True
    recipe: Recipe


@dataclass
class KeepFunction(Request[None]):
    """Keep a custom function's pickle. An empty payload withdraws the name."""

    table: str
    name: str
    payload: Payload


@dataclass
class CheckFunction(Request[None]):
    """Check that a custom function's pickle loads."""

    name: str
    payload: Payload


@dataclass
class PickleTopK(Request[Bytes]):
    k: int


@dataclass
class Suggestion(Message):
    picks: dict[str, float]
    """This has the choice that was made in each dimension of the space."""
    model_id: int
    compile_params: str
    fit_params: str


@dataclass
class Suggestions(Message):
    suggestions: list[Suggestion]


@dataclass
class Tried(Message):
    picks: dict[str, float]
    loss: float


@dataclass
class Suggest(Request[Suggestions]):
    """Suggest the `wanted` next configurations of a search that will try `total` in all."""

    model_ids: list[int]
    compile_grid: Optional[str]
    fit_grid: Optional[str]
    tried: list[Tried]
    wanted: int
    total: int
    seed: int


@dataclass
class ImageShape(Message):
    shape: list[int]
    """These are the height and the width."""


@dataclass
class MeasureImage(Request[ImageShape]):
    column: str
    payload: Payload
