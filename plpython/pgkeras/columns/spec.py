"""What every kind of column tells both processes. The fields of a kind are its stored form.

Python 3.9 evaluates the fields' annotations to load a model, so they say `Optional[X]`, not `X | None`.
"""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeVar

from pgkeras.networks.inputs.group import InputGroup
from pgkeras.spec.encoders import EncoderName
from pgkeras.spec.spellings import Spellings

CLASSIFICATION, REGRESSION = "classification", "regression"

NULL_NUMBER = 0x7FF8_0000_4E55_4C4C
"""These bits stand for NULL in a record. They are a NaN that arithmetic never makes."""
UNKNOWN = -1
"""In a record, this is the code of a category or a class that training did not see."""
MAX_CODES = 2**15
PADDING = -987654.3125
"""A network's input or output has this value at each step that a row lacks. It is exact in float32."""

OTHER = "other"
"""This names the input of all the categories that have none of their own."""

_AnyPart = TypeVar("_AnyPart", bound="Part")
_SHOWN_VALUES = 10
_LEAST_TEXT_BYTES = 1024


@dataclass
class Part(ABC):
    """A feature, a target or an extra."""

    KIND: ClassVar[str]
    IS_ARRAY: ClassVar[bool] = False
    name: str

    @property
    @abstractmethod
    def width(self) -> int:
        """Return how many numbers the network gets, or gives, for one row."""

    @property
    def row_shape(self) -> list[int]:
        return [self.width]

    @property
    def row_bytes(self) -> int:
        """Return an upper bound on the part's bytes in a row, packed or encoded."""
        return max(8, 4 * self.width)

    @property
    def shown_type(self) -> str:
        """Return the type that madlib_describe shows."""
        return self.KIND

    @property
    def details(self) -> str | None:
        """Return the details that madlib_describe shows."""
        return None

    @property
    def texts(self) -> Sequence[str | None]:
        """Return the part's categories or labels."""
        return ()

    def padded_to(self: _AnyPart, steps: int, is_bounded: bool = False) -> _AnyPart:
        """If the part's rows differ in length, return a copy that is padded to at least so many steps."""
        return self

    def is_sound(self) -> bool:
        """Check the fields, since a stored model is untrusted."""
        return self.width >= 1


@dataclass(frozen=True)
class Bounds:
    low: float
    high: float

    def __str__(self) -> str:
        return f"kept from {self.low:.6g} to {self.high:.6g}"


@dataclass(frozen=True)
class TypeName:
    schema: str = "pg_catalog"
    name: str = "text"
    modifier: int = -1


class LabelType(NamedTuple):
    declared: TypeName
    base: str
    """This is the type's name under any domain."""


@dataclass
class Feature(Part):
    IS_TEXT: ClassVar[bool] = False
    """This says whether the feature is free text, whose field in a record has no fixed length."""
    IS_FILE: ClassVar[bool] = False
    """This says whether the column holds files of any size.

    A fit replaces them with fields of `row_bytes` after packing.
    """
    HAS_PIXELS: ClassVar[bool] = False
    """This says whether the network gets an image's pixels, of which a model must store nothing."""
    IS_RAGGED: ClassVar[bool] = False
    """This says whether the rows differ in their number of steps. A column may then be wider than `width`."""
    IS_CATEGORICAL: ClassVar[bool] = False
    """This says whether the worker reads each row as a position in `texts`, or as UNKNOWN."""
    IS_GROUP_KEY: ClassVar[bool] = False
    """This says whether the feature is a column of group_by, which no network reads."""

    @property
    @abstractmethod
    def inputs(self) -> list[InputGroup]:
        """Return the feature's share of each group of inputs that it feeds. A user's network takes only `Values`."""

    @property
    def width(self) -> int:
        return sum(share.width for share in self.inputs)

    @property
    def row_bytes(self) -> int:
        """Return the bytes of a typical row.

        A long text may take more, but never so much that a buffer passes its limit.
        """
        return max(super().row_bytes, _LEAST_TEXT_BYTES * self.IS_TEXT)

    def width_in(self, group: type[InputGroup]) -> int:
        return sum(share.width for share in self.inputs if type(share) is group)

    def input_names(self, group: type[InputGroup]) -> list[Hashable]:
        """Name each of the feature's values in a group, so that a warm start can tell which ones it had before."""
        return [*range(self.width_in(group))]

    @property
    def embedded_names(self) -> list[Hashable]:
        """Name each category, id or tag that has an embedding. Embedding 0, of the unknown ones, has no name."""
        return []

    @property
    def rank_knots(self) -> Sequence[float]:
        """Return the numbers at the steps of the feature's first rank, if the rows chose them."""
        return ()

    @property
    def encoders(self) -> list[EncoderName]:
        """Return the pretrained encoders that a worker needs to read the feature."""
        return []

    @property
    def divisor(self) -> float | None:
        """Return the constant that the column's numbers are divided by, if the encoding does nothing else to them."""
        return None

    @property
    def unseen_positions(self) -> Sequence[int]:
        """Return the positions in `texts` of the categories that the model treats as unseen."""
        return ()

    @property
    def is_unscaled(self) -> bool:
        return False

    @property
    def flags_null(self) -> bool:
        """Return whether the feature is a number with a second input that marks NULL."""
        return False

    @property
    def null_handling(self) -> str | None:
        """Return a phrase that tells the user how an unscaled feature shows NULL."""
        return None

    def unscaled(self) -> Feature | None:
        """Return a copy of this feature with scaling turned off, or None if it has no numbers to scale."""
        return None


@dataclass
class Target(Part):
    TASK: ClassVar[str] = REGRESSION
    DEFAULT_METRICS: ClassVar[tuple[str, ...]] = ()
    """These are the names of the metrics that are computed by default."""
    IS_CLASS: ClassVar[bool] = False
    """This says whether each row has exactly one of the labels in `texts`."""
    IS_RAW_OUTPUT: ClassVar[bool] = False
    """This says whether the column holds what the network should output, so that only the network tells the task."""

    @property
    def label_type(self) -> LabelType:
        """Return the SQL type of a class."""
        return LabelType(TypeName(), "text")

    @property
    def lists_labels(self) -> bool:
        """Return whether the column holds an array of the labels themselves."""
        return False

    @property
    def follows(self) -> str | None:
        """Return the name of the feature for each of whose steps the target has a label."""
        return None

    @property
    def interval_scale(self) -> float | None:
        """Return the factor from an error of the output to the target's units.

        It is None if the target has no intervals.
        """
        return None

    @property
    def limits(self) -> Bounds:
        """Return the range that a regression's predictions and intervals stay in."""
        return Bounds(-math.inf, math.inf)

    @property
    def examples_per_row(self) -> int:
        return 1

    @property
    def packed_element_bytes(self) -> int:
        """Return the size of an element in a table that MADlib's preprocessors packed."""
        return 2

    @property
    def variation(self) -> float:
        """Return the coefficient of variation if the target is one number with a positive mean, and otherwise 0."""
        return 0

    def with_label_type(self, label_type: LabelType) -> Target:
        """Return a copy of this target whose classes have another SQL type."""
        return self

    def label_for(self, text: str) -> str:
        """Return the label that the text is a spelling of, or else the text itself."""
        position = self._spellings.position(text) if self.has_merged_labels else None
        return text if position is None else str(self.texts[position])

    @property
    def has_merged_labels(self) -> bool:
        return False

    @functools.cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.texts)

    @property
    def moments(self) -> list[tuple[float, float]]:
        """Return each mean and scale by which a regression's values are standardised."""
        return []

    def with_moments(self, moments: Sequence[tuple[float, float]]) -> Target:
        return self

    def keeping_outliers(self) -> Target:
        """Return a copy of this target with outlier removal turned off."""
        return self

    def with_class_weights(self, weights: Sequence[float]) -> Target:
        """Return a copy of this target whose choice of a label favours the classes with greater weights."""
        return self

    def require_row_predictions(self, model: object) -> None:
        """Refuse a call that predicts from one row, if this target needs more. The error names `model`."""

    def require_one_answer(self, model: object, what: str) -> None:
        """Refuse `what`, which needs one probability or number for each label, if this target has more."""

    def require_truths(self, model: object) -> None:
        """Refuse an evaluation, if no column holds this target's true values. The error names `model`."""

    def as_stored(self) -> Target:
        """Return this target without the fields that apply only to the current fit."""
        return self

    def suits(self, shape: Sequence[int | None]) -> bool:
        """Return whether an output whose rows have this shape fits the target."""
        return [*shape] == [self.width]


@dataclass
class Extra(Part):
    """A field that a record has beside its target, such as the row's weight. No prediction reads it."""

    @property
    def mean_weight(self) -> float:
        """Return the mean of the factors by which this field weights the training rows."""
        return 1.0


def named_values(values: Sequence[object], untrained: Sequence[int]) -> list[Hashable]:
    """Name each value for a warm start.

    A value is renamed once it is trained, since its weights meant nothing until then.
    """
    unknown = set(untrained)
    return [(value, position in unknown) for position, value in enumerate(values)]


def still_untrained(values: Sequence[object], untrained: Sequence[int], merged: Sequence[object]) -> list[int]:
    """Return the positions in `merged` of the untrained `values`."""
    unknown = {values[position] for position in untrained}
    return [position for position, value in enumerate(merged) if value in unknown]


def listed(values: Sequence[str | None]) -> str:
    """List the first few values as SQL literals."""
    shown = ["NULL" if value is None else "'" + value.replace("'", "''") + "'" for value in values[:_SHOWN_VALUES]]
    more = len(values) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")
