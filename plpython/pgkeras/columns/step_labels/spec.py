"""A target that has a label for each step of a sequence."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.spec import CLASSIFICATION, Target, TypeName
from pgkeras.errors import WRONG_OBJECT_TYPE, PgKerasError


@dataclass
class StepLabels(Target):
    """The output has the shape (steps, units), and each of its steps is an output for `classes`."""

    KIND: ClassVar[str] = "step_labels"
    IS_ARRAY: ClassVar[bool] = True
    TASK: ClassVar[str] = CLASSIFICATION
    classes: Classes
    feature: str
    """This names the sequence feature whose steps are labelled."""
    steps: int
    """Rows are padded to this many steps, as that feature's rows are."""
    units: int
    type: TypeName
    """This is the SQL type of the whole array."""

    @property
    def width(self) -> int:
        return self.steps * self.classes.width

    @property
    def row_shape(self) -> list[int]:
        return [self.steps, self.units]

    @property
    def row_bytes(self) -> int:
        longest = max(len(json.dumps(label)) for label in [*self.texts, None])
        return 4 + self.steps * (longest + 1)

    @property
    def shown_type(self) -> str:
        return "step labels"

    @property
    def details(self) -> str:
        return f'for each step of "{self.feature}": {self.classes.details}'

    @property
    def texts(self) -> Sequence[str | None]:
        return self.classes.labels

    @property
    def follows(self) -> str:
        return self.feature

    def padded_to(self, steps: int, is_bounded: bool = False) -> StepLabels:
        return replace(self, steps=max(steps, self.steps))

    def require_one_answer(self, model: object, what: str) -> None:
        message = f"{model} predicts a label for each step, so {what} cannot take it"
        raise PgKerasError(WRONG_OBJECT_TYPE, message, hint="Use madlib_predict_proba or madlib_evaluate.")

    def is_sound(self) -> bool:
        return self.steps >= 1 and self.classes.is_sound() and self.classes.suits([self.units])

    def suits(self, shape: Sequence[int | None]) -> bool:
        return [*shape] in ([self.steps, self.units], [None, self.units])
