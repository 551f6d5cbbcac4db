"""A target that is any number of labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Optional

from pgkeras import limits
from pgkeras.columns.spec import CLASSIFICATION, Target, TypeName, listed
from pgkeras.spec.tags import SEPARATORS, bare

_TEXT_ARRAY = TypeName(name="_text")
THRESHOLD = 0.5
"""The answer has the labels that are more likely than this."""


@dataclass
class LabelSet(Target):
    """Output i is the probability that the set has labels[i]."""

    KIND: ClassVar[str] = "label_set"
    IS_ARRAY: ClassVar[bool] = True
    TASK: ClassVar[str] = CLASSIFICATION
    DEFAULT_METRICS: ClassVar[tuple[str, ...]] = ("accuracy", "acc")
    labels: list[str]
    type: TypeName = _TEXT_ARRAY
    """This is the SQL type of the whole array."""
    link: str = "none"
    """This is `sigmoid` if the network gives logits."""
    multi_hot: bool = False
    """If set, the column and the answers have a 0 or a 1 for each label."""
    merges_spellings: bool = False
    """This says whether a text is the label that differs from it only in case, outer spaces or Unicode form."""
    separator: Optional[str] = None
    """If this is set, the column and the answers are texts in which it joins the labels."""

    @property
    def width(self) -> int:
        return len(self.labels)

    @property
    def shown_type(self) -> str:
        return "labels"

    @property
    def details(self) -> str:
        return listed(self.labels)

    @property
    def texts(self) -> Sequence[str | None]:
        return self.labels

    @property
    def lists_labels(self) -> bool:
        return not self.multi_hot and self.separator is None

    @property
    def has_merged_labels(self) -> bool:
        return self.merges_spellings

    def is_sound(self) -> bool:
        has_known_separator = self.separator is None or bare(self.separator) in SEPARATORS
        return 1 <= self.width <= limits.MAX_CLASSES and has_known_separator
