"""Free text, as the terms that it has: its words, its pairs of words and its runs of one to four characters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from pgkeras import limits
from pgkeras.columns.spec import Feature
from pgkeras.networks.inputs.bags import Bag
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.terms import Terms
from pgkeras.networks.inputs.values import Values

HASHES = 2**21
"""A run of characters has a hash below this. A word or a pair has one from this to twice this."""
MOST_TERMS = 2**15


@dataclass
class Text(Feature):
    """A text is its known terms, weighted by their rarity, and a flag for a missing text."""

    KIND: ClassVar[str] = "text"
    IS_TEXT: ClassVar[bool] = True
    size: int
    """The vocabulary has at most this many terms. They are numbered from 1, the commonest first."""
    slots: int = 0
    """The default network gets this many of a text's terms, the rarest. With 0, each known term has an input."""
    hashes: str = ""
    """These are the terms' hashes, as little-endian uint32 in base64."""
    weights: str = ""
    """These are the terms' weights, as little-endian float32 in base64."""
    characters: int = limits.MAX_TEXT_CHARACTERS
    """The model reads this much of a text."""
    reads_documents: bool = False
    """This says whether a long text is read without its HTML, and a very long one by its words alone."""
    selects_terms: bool = False
    """This says whether the terms are weighted by how well they predict the target.

    The best then come last, not the rarest.
    """

    @property
    def row_bytes(self) -> int:
        """Return the bytes of the longest text that the model reads, so that a buffer always stays within its limit."""
        return max(super().row_bytes, self.characters // 32)

    @property
    def inputs(self) -> list[InputGroup]:
        return [Values(1), Terms([Bag(self.slots, self.size)])] if self.slots else [Values(1 + self.size)]

    @property
    def details(self) -> str:
        return f"{len(self.hashes) * 3 // 16} words, pairs of words and runs of characters"

    def is_sound(self) -> bool:
        has_terms = 0 <= self.slots <= self.size <= MOST_TERMS and self.size >= 1
        is_bounded = 1 <= self.characters <= limits.MAX_DOCUMENT_CHARACTERS
        return has_terms and is_bounded and len(self.hashes) == len(self.weights)
