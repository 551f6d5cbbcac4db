"""A set of tags or ids, in an array or joined in a text. Their order and their repeats mean nothing."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import ClassVar

from pgkeras import limits
from pgkeras.columns.spec import Feature, listed, named_values
from pgkeras.networks.inputs.bags import Bag
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.sets import Sets
from pgkeras.networks.inputs.values import Values
from pgkeras.spec.tags import SEPARATORS

MOST_CHARACTERS = 30_000
ELEMENT_MARK = "\x1f"
"""In a record, this comes before each element of an array."""


@dataclass
class Tags(Feature):
    """A set of tags. An unknown tag counts for nothing, and NULL is the empty set."""

    KIND: ClassVar[str] = "tags"
    IS_TEXT: ClassVar[bool] = True
    tags: list[str]
    """The commonest tag comes first."""
    separator: str = ","
    """This joins the tags, if they come as a text."""
    slots: int = 0
    """The default network gets the embeddings of this many of a row's tags, the rarest. With 0, each has an input."""
    merges_spellings: bool = False
    """This says whether a text is the tag that differs from it only in case, outer spaces or Unicode form."""
    has_other: bool = False
    """This says whether the table had further tags, which were too rare to keep."""
    untrained: list[int] = field(default_factory=list)
    """These are the positions of tags that count as unknown, since the training rows lacked them."""

    @property
    def inputs(self) -> list[InputGroup]:
        """Return the inputs: the tags' embeddings, and one value that grows with the number of known tags."""
        return [Values(1), Sets([Bag(self.slots, len(self.tags))])] if self.slots else [Values(len(self.tags))]

    def input_names(self, group: type[InputGroup]) -> list[Hashable]:
        return (
            named_values(self.tags, self.untrained)
            if group is Values and not self.slots
            else super().input_names(group)
        )

    @property
    def embedded_names(self) -> list[Hashable]:
        return named_values(self.tags, self.untrained) if self.slots else []

    @property
    def details(self) -> str:
        untrained = set(self.untrained)
        return f"any of {listed([tag for place, tag in enumerate(self.tags) if place not in untrained]) or 'no tags'}"

    def is_sound(self) -> bool:
        count = len(self.tags)
        in_range = 0 <= self.slots <= count and all(0 <= position < count for position in self.untrained)
        return in_range and 1 <= count <= limits.MAX_EMBEDDINGS and self.separator in SEPARATORS
