"""Loading a stored model into a worker, and applying it."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to read a message, and lacks `X | None`.
from dataclasses import dataclass
from typing import ClassVar, Literal, Optional, Union

from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.codec import JsonObject, Message
from pgkeras.spec.messages.lifecycle import Runtime
from pgkeras.spec.messages.request import Request
from pgkeras.spec.recipe import Recipe

RowLayout = Literal["records", "blocks"]
"""A buffer holds its rows as one record after another, or as the blocks of a table that MADlib packed."""
RowForm = Literal["outputs", "probabilities", "answers", "answers_and_probabilities", "steps"]
"""This says which numbers a prediction returns:

outputs        each row's outputs, as the network gives them
probabilities  each row's probability of each label, or its numbers in the target's units
answers        each row's class number or value, and then each row's probability
steps          the class number of each row's steps. All the rows are padded to one length with -1
"""


@dataclass
class TopClasses(Message):
    """A request for the likeliest classes of each row and output, each as its number and its probability."""

    KIND: ClassVar[str] = "top_classes"
    count: int


@dataclass
class LabelProbability(Message):
    """A request for each row's probability of one label."""

    KIND: ClassVar[str] = "label_probability"
    position: int


@dataclass
class Question(Message):
    """What a forecaster is asked about a buffer of series."""

    KIND: ClassVar[str] = "series"
    purpose: Literal["forecast", "backtest", "validate"]
    coverage: float
    source: str
    """This is the table's name, for errors."""
    statistic: Literal["mean", "median"] = "mean"


TableForm = Union[RowForm, TopClasses, LabelProbability]
Form = Union[TableForm, Question]


@dataclass
class BeginLoading(Request[None]):
    architecture: JsonObject
    encoding: Encoding
    recipe: Recipe
    with_keras: bool
    """This says whether to use Keras even if numpy could run the network."""
    payload: Payload
    """This is the first part of the weights."""


@dataclass
class LoadWeights(Request[None]):
    """Load the next part of a model's weights."""

    payload: Payload


@dataclass
class FinishLoading(Request[None]):
    model: str
    """Later requests use this name for the model."""


@dataclass
class Shared(Message):
    model: Optional[str]
    """The model's name is a digest of all that was sent. It is None if the model needs Keras."""


@dataclass
class ShareModel(Request[Shared]):
    """Load a whole model into a shared worker. The documents are JSON, which one that has the model need not parse."""

    architecture: str
    encoding: str
    recipe: str
    payload: Payload


@dataclass
class Applied(Message):
    found: bool
    """This is false if the worker lacks the model, and so did nothing."""
    payload: Payload = b""
    warning: Optional[str] = None
    has_new_groups: bool = False
    """This is true if some rows of a buffer are in no group of a model with group_by."""


@dataclass
class ModelRequest(Request[Applied]):
    model: str


@dataclass
class PredictRow(ModelRequest):
    """Turn a row, given as JSON, into float64 numbers."""

    form: RowForm
    payload: Payload


@dataclass
class PredictBuffer(ModelRequest):
    """Turn records into the text of a float8[]."""

    form: Form
    payload: Payload


@dataclass
class Shuffles(Message):
    seed: int
    repeats: int
    at_once: int
    """The rows are cut into this many shares, and each feature is tried on one of them."""


@dataclass
class BeginEvaluation(ModelRequest):
    """A pass that ends in Scored, or with `shuffles` in Rises."""

    layout: RowLayout
    shuffles: Optional[Shuffles]


@dataclass
class Rises(Message):
    rows: int
    weight: float
    rises: list[list[float]]
    """For each feature and repeat, this is how much shuffling that feature adds to the sum of the losses."""


@dataclass
class ModelChoice(Message):
    """A stored model, for each site to read itself."""

    schema: str
    table: str
    key: Optional[int]
    """This is the model's key, if its table holds several."""
    fit_id: Optional[str]
    token: Optional[str]
    """This is the token of the pinned copy, if there is one."""
    job: str
    runtimes: list[Runtime]
    """There is one runtime for each site. If there are none, whatever a worker has will do."""


@dataclass
class Prediction(Message):
    """The argument of _pgkeras_predict_buffer."""

    model: ModelChoice
    form: Form
    notes_new_groups: bool = False
    """This is set if the rows come only once, so that no earlier scan could look for new groups."""


@dataclass
class Evaluation(Message):
    """The argument of _pgkeras_evaluate_step."""

    model: ModelChoice
    layout: RowLayout
    shuffles: Optional[Shuffles]
    counts_bins: bool = False
    """A pass that counts bins needs no network, and ends in Binned."""
