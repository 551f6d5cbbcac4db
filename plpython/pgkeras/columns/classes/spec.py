"""A target that is one of some labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Optional

from pgkeras.columns.spec import CLASSIFICATION, MAX_CODES, LabelType, Target, TypeName, listed

_TEXT = TypeName()


@dataclass
class Classes(Target):
    """Output i is the probability of labels[i]; a single output is that of the second of two labels."""

    KIND: ClassVar[str] = "classes"
    TASK: ClassVar[str] = CLASSIFICATION
    DEFAULT_METRICS: ClassVar[tuple[str, ...]] = ("accuracy", "acc")
    IS_CLASS: ClassVar[bool] = True
    labels: list[Optional[str]]
    type: TypeName = _TEXT
    base_type: str = "text"
    link: str = "none"
    """This is `softmax` or `sigmoid` if the network gives logits.

    With a sigmoid for each class, `shares` divides them by their sum, and `odds` does that to their odds.
    """
    merges_spellings: bool = False
    """This says whether a text is the label that differs from it only in case, outer spaces or Unicode form."""
    weights: list[float] = field(default_factory=list)
    """If there are class weights, the answer is the class whose probability times its weight is the largest."""

    @property
    def width(self) -> int:
        return len(self.labels)

    @property
    def row_bytes(self) -> int:
        return 8

    @property
    def details(self) -> str:
        return listed(self.labels)

    @property
    def texts(self) -> Sequence[str | None]:
        return self.labels

    @property
    def label_type(self) -> LabelType:
        return LabelType(self.type, self.base_type)

    def with_label_type(self, label_type: LabelType) -> Classes:
        return replace(self, type=label_type.declared, base_type=label_type.base)

    @property
    def has_merged_labels(self) -> bool:
        return self.merges_spellings

    def with_class_weights(self, weights: Sequence[float]) -> Classes:
        return replace(self, weights=[*weights])

    def is_sound(self) -> bool:
        has_sound_weights = len(self.weights) in (0, self.width) and min(self.weights, default=0) >= 0
        return 1 <= self.width <= MAX_CODES and has_sound_weights

    def suits(self, shape: Sequence[int | None]) -> bool:
        return super().suits(shape) or (self.width == 2 and [*shape] == [1])
