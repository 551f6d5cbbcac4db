"""What the worker needs of every kind of column. A kind's module has one class, named CODEC.

A *column* is an array with an entry for each row. Only the methods for an export may import Keras, and only when
they are called, since a worker that serves a dense network never loads it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from pgkeras.spec.columns.base import Feature, Part, Target

AnyPart = TypeVar("AnyPart", bound=Part)
AnyFeature = TypeVar("AnyFeature", bound=Feature)
AnyTarget = TypeVar("AnyTarget", bound=Target)

Tensor = Any


class Slots(NamedTuple):
    """A feature's share of each input, as float32 of the shape (rows, its width there): arrays, or Keras tensors."""

    values: Any
    ranks: Any = None
    codes: Any = None


class Measurer(Protocol):
    def add(self, column: np.ndarray) -> None: ...

    def report(self) -> dict[str, Any]:
        """JSON, for the `settle` of the kind's other side."""


class Codec(ABC, Generic[AnyPart]):
    def __init__(self, part: AnyPart) -> None:
        self.part = part

    @property
    @abstractmethod
    def field_type(self) -> np.dtype:
        """Of what `field_sql` puts into a record."""

    @abstractmethod
    def read(self, field: np.ndarray) -> np.ndarray:
        """The checked column."""

    def measurer(self) -> Measurer | None:
        return None


class FeatureCodec(Codec[AnyFeature]):
    IS_ARRAY: ClassVar[bool] = False
    """If so, and it is a model's only feature, a bare array may stand for a row."""

    @abstractmethod
    def parse(self, value: Any) -> Any:
        """A JSON value as an entry of the column."""

    @abstractmethod
    def encode(self, column: np.ndarray, out: Slots) -> None:
        """Fill every one of the slots."""

    def encode_one(self, entry: Any, out: Slots) -> None:
        """The same for one row. A kind may do it without numpy, which costs a microsecond a step."""
        self.encode(np.array([entry]), out)

    @property
    @abstractmethod
    def export_guide(self) -> dict[str, Any]:
        """How to feed an exported model: the `dtype`, and the `shape` or what stands for `null`."""

    @abstractmethod
    def export(self, column: Tensor) -> Slots:
        """What `encode` does, in standard Keras layers and operations."""


class TargetCodec(Codec[AnyTarget]):
    PACKED_AS_INDEX: ClassVar[bool] = False
    """Whether its column holds class numbers, which MADlib's tables spell one-hot."""

    def truths(self, column: np.ndarray) -> np.ndarray:
        """What the loss compares the outputs with: int32 class numbers, or float32 rows."""
        return column
