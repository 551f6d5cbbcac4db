"""What every kind of column tells both processes. The fields of a kind are its stored form.

Python 3.9 evaluates the fields' annotations to load a model, so they say `Optional[X]`, not `X | None`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from pgkeras.spec.encoders import EncoderName

CLASSIFICATION, REGRESSION = "classification", "regression"

NULL_NUMBER = 0x7FF8_0000_4E55_4C4C
"""The bits of NULL in a record: a NaN that arithmetic never makes, so that a real NaN can be refused."""
UNKNOWN = -1
"""In a record, the code of a category or a class that training did not see."""
MAX_CODES = 2**15
RANK_BINS = 16
"""A rank runs from 0 to this, and the network learns a slope for each step of it."""

_SHOWN_VALUES = 10
_LEAST_TEXT_BYTES = 1024


@dataclass
class Part(ABC):
    """A feature or a target."""

    KIND: ClassVar[str]
    IS_ARRAY: ClassVar[bool] = False
    name: str

    @property
    @abstractmethod
    def width(self) -> int:
        """How many numbers the network gets, or gives, for one row."""

    @property
    def row_shape(self) -> list[int]:
        return [self.width]

    @property
    def row_bytes(self) -> int:
        """An upper bound on its share of a row, packed or encoded."""
        return max(8, 4 * self.width)

    @property
    def shown_type(self) -> str:
        """For madlib_describe."""
        return self.KIND

    @property
    def details(self) -> str | None:
        """For madlib_describe."""
        return None

    @property
    def texts(self) -> Sequence[str | None]:
        """The categories or the labels that it lists."""
        return ()

    def is_sound(self) -> bool:
        """Stored models are untrusted."""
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
    """The type's name under any domain."""


class Widths(NamedTuple):
    """How many numbers a feature puts into each input. Only the default network has more than the first."""

    values: int
    ranks: int = 0
    codes: int = 0
    terms: int = 0
    vectors: int = 0


class Bag(NamedTuple):
    """A text in the input `terms`: the numbers of so many terms, each from 0 to `size`, and then their weights."""

    slots: int
    size: int


@dataclass
class Feature(Part):
    IS_TEXT: ClassVar[bool] = False
    """Whether it is free text, whose field in a record has no fixed length."""
    IS_CATEGORICAL: ClassVar[bool] = False
    """Whether the worker reads each row as a position in `texts`, or as UNKNOWN."""

    @property
    @abstractmethod
    def widths(self) -> Widths: ...

    @property
    def width(self) -> int:
        return sum(self.widths)

    @property
    def row_bytes(self) -> int:
        """A long text may take more when packed, but not so much that a buffer would pass its limit."""
        return max(super().row_bytes, _LEAST_TEXT_BYTES * self.IS_TEXT)

    @property
    def bags(self) -> list[Bag]:
        return []

    @property
    def encoders(self) -> list[EncoderName]:
        """The pretrained ones that a worker needs to read it."""
        return []

    @property
    def vocabularies(self) -> list[int]:
        """For each of its codes, how many there are. They count from 0."""
        return []

    @property
    def divisor(self) -> float | None:
        """If the network gets the column's own numbers, over one constant: that constant."""
        return None

    @property
    def unseen_positions(self) -> Sequence[int]:
        """The positions in `texts` of the categories that the model treats as unseen."""
        return ()

    @property
    def is_unscaled(self) -> bool:
        return False

    @property
    def flags_null(self) -> bool:
        """Whether the feature is a number with a second input that marks NULL."""
        return False

    @property
    def null_handling(self) -> str | None:
        """What a network that reads it unscaled must know about its NULLs."""
        return None

    def unscaled(self) -> Feature | None:
        """The same column with its numbers left as they are, if it has any."""
        return None


@dataclass
class Target(Part):
    TASK: ClassVar[str] = REGRESSION
    OWN_METRICS: ClassVar[tuple[str, ...]] = ()
    """The names of those that are counted without being asked for."""
    IS_CLASS: ClassVar[bool] = False
    """Whether each row has exactly one of the labels in `texts`."""
    IS_RAW_OUTPUT: ClassVar[bool] = False
    """Whether the column holds what the network should output, so that only the network tells the task."""

    @property
    def label_type(self) -> LabelType:
        """The SQL type of a class."""
        return LabelType(TypeName(), "text")

    @property
    def lists_labels(self) -> bool:
        """Whether the column holds an array of the labels themselves."""
        return False

    @property
    def interval_scale(self) -> float | None:
        """The factor from an error of the output to the target's units, or None if the target has no intervals."""
        return None

    @property
    def examples_per_row(self) -> int:
        return 1

    @property
    def packed_element_bytes(self) -> int:
        """In a table that MADlib's preprocessors packed."""
        return 2

    @property
    def variation(self) -> float:
        """The standard deviation over the mean, if it is one number whose mean is above 0."""
        return 0

    def with_every_value(self) -> Target:
        """The same target, of which a fit passes over no value as wild."""
        return self

    def scaled_to(self, median: float, high: float) -> Target:
        """Return this target calibrated to the median and the 99th percentile of the training rows' outputs."""
        return self

    def as_stored(self) -> Target:
        """Return this target without the fields that apply only to the current fit."""
        return self

    def suits(self, shape: Sequence[int | None]) -> bool:
        """Whether an output whose rows have this shape can answer for it."""
        return [*shape] == [self.width]


def listed(values: Sequence[str | None]) -> str:
    """The first few, as SQL would write them."""
    shown = ["NULL" if value is None else "'" + value.replace("'", "''") + "'" for value in values[:_SHOWN_VALUES]]
    more = len(values) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")
