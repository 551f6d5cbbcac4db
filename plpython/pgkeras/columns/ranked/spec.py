"""A number as the default network reads it: by its size, by its rank among the others, and perhaps as an id."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Optional

from pgkeras import limits
from pgkeras.columns.spec import Bounds, Feature, named_values
from pgkeras.networks.inputs.codes import Codes
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.ranks import RANK_BINS, Ranks
from pgkeras.networks.inputs.values import Values

SOFT_LIMIT = 3
"""Scaled values approach this limit and never reach it."""


@dataclass
class Ranked(Feature):
    """With z = (number - median) / scale, its value is z / sqrt(1 + (z / SOFT_LIMIT)²). NULL counts as the median."""

    KIND: ClassVar[str] = "ranked"
    median: float = 0.0
    scale: float = 1.0
    flagged: bool = False
    """This says whether a second value is 1 for NULL."""
    reading: str = "number"
    """This has the same meaning as Number.reading."""
    has_rank: bool = True
    knots: list[float] = field(default_factory=list)
    """Knot i has the rank i, and a number between two knots a rank in proportion."""
    ids: list[float] = field(default_factory=list)
    """The ids are in rising order. Id i has the code i + 1, and any other number has 0."""
    untrained: list[int] = field(default_factory=list)
    """These are the positions of ids that have the code 0 too, since the training rows had too few of them."""
    rest: Optional[Bounds] = None
    """If training met outliers, this is the range of the other values."""
    tame: Optional[Bounds] = None
    """A number within this wider range is clipped to `rest`, so that the network does not take it for an outlier."""
    extent: Optional[Bounds] = None
    """This holds the column's range until `with_statistics` clears it."""

    @property
    def inputs(self) -> list[InputGroup]:
        return [Values(1 + self.flagged), Ranks(int(self.has_rank)), Codes([len(self.ids) + 1] if self.ids else [])]

    @property
    def embedded_names(self) -> list[Hashable]:
        return named_values(self.ids, self.untrained)

    @property
    def rank_knots(self) -> Sequence[float]:
        return self.knots

    @property
    def shown_type(self) -> str:
        return "number"

    @property
    def details(self) -> str:
        return ", ".join([f"median {self.median:.6g}, scale {self.scale:.6g}", *self._extras("values")])

    @property
    def flags_null(self) -> bool:
        return self.flagged

    def is_sound(self) -> bool:
        in_range = all(0 <= position < len(self.ids) for position in self.untrained)
        in_bounds = len(self.knots) <= RANK_BINS + 1 and len(self.ids) <= limits.MAX_EMBEDDINGS
        return self.scale > 0 and in_range and in_bounds and _rises(self.knots) and _rises(self.ids)

    def _extras(self, ids_are: str) -> list[str]:
        extras = [f"{len(self.knots) - 1} bins"] if len(self.knots) > 2 else []
        if trained_ids := len(self.ids) - len(self.untrained):
            extras.append(f"an embedding for each of {trained_ids} {ids_are} and one for any other")
        return extras + ["NULL flag"] * self.flagged


def _rises(numbers: Sequence[float]) -> bool:
    return all(before < after for before, after in zip(numbers, numbers[1:]))
