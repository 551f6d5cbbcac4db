"""What a group of inputs tells the default network."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, TypeVar

if TYPE_CHECKING:
    from pgkeras.spec.network.values import Config
    from pgkeras.spec.network.writing import Layers


AnyGroup = TypeVar("AnyGroup", bound="InputGroup")

ZEROS = {"class_name": "Zeros", "config": {}}


@dataclass(frozen=True)
class InputGroup(ABC):
    """One input of the default network, or a feature's share of it, with the layers that embed it.

    The fields are counts or lists, which a model stores. Adding two shares adds their fields.
    """

    KIND: ClassVar[str]
    """This is the name of the network's input, and of a feature's view of it in `Slots`."""
    IS_TEXT: ClassVar[bool] = False
    """This says whether the embedding is scaled down and also goes straight to the output layer.

    A text's embedding does that.
    """
    IS_DENSE: ClassVar[bool] = True
    """This says whether numpy can run the group's layers. A group that is not needs no `weights_by_depth`."""

    def __add__(self: AnyGroup, other: AnyGroup) -> AnyGroup:
        names = [field.name for field in dataclasses.fields(self)]
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in names))

    @property
    @abstractmethod
    def width(self) -> int:
        """Return the number of values that the input has for one row."""

    @property
    def dense_width(self) -> int:
        """Return the number of those values that count when the hidden layers are sized."""
        return self.width

    @property
    def embedded_width(self) -> int:
        """Return the number of values that `embed` gives for one row."""
        return self.width

    @property
    def widest(self) -> int:
        """Return the most values that any of the group's layers gives for one row."""
        return self.embedded_width

    @property
    def weights_by_depth(self) -> dict[int, int]:
        """Return the numbers of weights, by their layer's distance from the joined row. Keras orders weights by it."""
        return {}

    @abstractmethod
    def embed(self, layers: Layers, rows: float) -> list[Config]:
        """Add the group's layers, and return blocks of `embedded_width` values in all. The table has `rows` rows."""

    @classmethod
    @abstractmethod
    def from_graph(cls: type[AnyGroup], width: int, layers: Mapping[str, Config]) -> AnyGroup:
        """Read the fields back from a graph's layers, given by name, whose input has this width."""

    def is_sound(self) -> bool:
        """Check the fields, since a stored model is untrusted."""
        return self.width >= 1


@dataclass(frozen=True)
class CountedGroup(InputGroup):
    """A group that its width alone describes."""

    count: int

    @property
    def width(self) -> int:
        return self.count

    @classmethod
    def from_graph(cls, width: int, layers: Mapping[str, Config]) -> CountedGroup:
        return cls(width)
