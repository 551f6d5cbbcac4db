"""How columns become a network's inputs, and its outputs an answer. Stored with every model."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to load a stored model, and lacks `X | None`.
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Optional, Union

from pgkeras import limits
from pgkeras.errors import LIMIT_EXCEEDED, PgKerasError
from pgkeras.spec.records import damaged

NULL_NUMBER = 0x7FF8_0000_4E55_4C4C
"""The bits of NULL in a packed row: a NaN that arithmetic never makes, so that a real NaN can be refused."""
UNKNOWN = -1
"""The packed code of a category or a class that training did not see."""
_MAX_CODES = 2**15


@dataclass
class Number:
    """(value - mean) / scale, with 0 for NULL; then, if `flagged`, 1 for NULL and else 0."""

    KIND: ClassVar[str] = "number"
    name: str
    mean: float = 0.0
    scale: float = 1.0
    flagged: bool = False
    reading: str = "number"
    """`real` rounds to float32 first; `time` is seconds since 1970 in UTC."""

    @property
    def width(self) -> int:
        return 1 + self.flagged


@dataclass
class Category:
    """One slot for each value. Any other sets the last slot if `has_other`, and else none."""

    KIND: ClassVar[str] = "category"
    name: str
    values: list[Optional[str]]
    has_other: bool = False
    reading: str = "text"
    """`padded` drops trailing spaces, as char(n) does; `boolean` has the values false and true."""

    @property
    def width(self) -> int:
        return len(self.values) + self.has_other


@dataclass
class Array:
    """(value - mean) * (1 / scale) for every element, in float32."""

    KIND: ClassVar[str] = "array"
    name: str
    shape: list[int]
    mean: float = 0.0
    scale: float = 1.0

    @property
    def width(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class TypeName:
    schema: str = "pg_catalog"
    name: str = "text"
    modifier: int = -1


@dataclass
class Classes:
    """Output i is the probability of labels[i]; a single output is that of the second of two labels."""

    KIND: ClassVar[str] = "classes"
    name: str
    labels: list[Optional[str]]
    type: TypeName = TypeName()
    base_type: str = "text"
    link: str = "none"
    """`softmax` or `sigmoid` if the network gives logits. With a sigmoid for each class, `shares` divides them by
    their sum, and `odds` does that to their odds."""

    @property
    def width(self) -> int:
        return len(self.labels)


@dataclass
class Quantity:
    """The answer is output * scale + mean."""

    KIND: ClassVar[str] = "quantity"
    name: str
    mean: float = 0.0
    scale: float = 1.0
    width: ClassVar[int] = 1


@dataclass
class Vector:
    """An array that the output should equal, as in MADlib. The answer is the largest output's position, from 0."""

    KIND: ClassVar[str] = "vector"
    name: str
    width: int


Feature = Union[Number, Category, Array]
Target = Union[Classes, Quantity, Vector]


@dataclass
class Encoding:
    features: list[Feature]
    targets: list[Target]
    """One for each of the network's outputs."""
    joined: bool = True
    """Whether the features are flattened and joined into one input. If not, each is an input with its own shape."""

    def __post_init__(self) -> None:
        if not self.features or not self.targets:
            raise damaged("It has no features or no target.")
        _check_limit("features", len(self.features), limits.MAX_FEATURES)
        for part in [*self.features, *self.targets]:
            if part.width < 1 or min(getattr(part, "shape", [1]), default=0) < 1 or getattr(part, "scale", 1) <= 0:
                raise damaged(f'The encoding of "{part.name}" is impossible.')
            if isinstance(part, (Category, Classes)):
                _check_limit(f'values of "{part.name}"', part.width, _MAX_CODES)
        _check_limit("values in a row", self.width, limits.MAX_ROW_VALUES)

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    @property
    def input_shapes(self) -> list[tuple[int, ...]]:
        if self.joined:
            return [(self.width,)]
        return [tuple(feature.shape) if isinstance(feature, Array) else (feature.width,) for feature in self.features]


def suits(target: Target, shape: Sequence[Optional[int]]) -> bool:
    """Whether an output whose rows have this shape can answer for the target."""
    return [*shape] == [target.width] or (isinstance(target, Classes) and target.width == 2 and [*shape] == [1])


def shape_text(shape: object) -> str:
    """A shape as messages show it: [28, 28]."""
    return str(list(shape)) if isinstance(shape, (list, tuple)) else str(shape)


def _check_limit(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise PgKerasError(LIMIT_EXCEEDED, f"the model would have {count} {what}, and the limit is {limit}")
