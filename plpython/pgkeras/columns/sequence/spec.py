"""Arrays of numbers whose first axis, the steps, has another length in each row."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from pgkeras.columns.array.spec import Array
from pgkeras.columns.spec import Feature
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.values import Values


@dataclass
class Ragged(Feature):
    """The network gets a row's scaled steps, and then PADDING in the place of each step that the row lacks."""

    KIND: ClassVar[str] = "sequence"
    IS_ARRAY: ClassVar[bool] = True
    IS_RAGGED: ClassVar[bool] = True
    shape: list[int]
    """Rows are padded to this shape, or further if they meet a longer row."""
    step: Array
    """This scales the values of one step."""
    is_bounded: bool = False
    """This says whether the network has a fixed number of steps, so that a longer row is an error."""

    @property
    def inputs(self) -> list[InputGroup]:
        return [Values(math.prod(self.shape))]

    @property
    def row_shape(self) -> list[int]:
        return self.shape

    @property
    def row_bytes(self) -> int:
        return super().row_bytes + 4

    @property
    def details(self) -> str:
        return f"{f'up to {self.shape[0]}' if self.is_bounded else 'any number of'} steps; {self.step.details}"

    @property
    def divisor(self) -> float | None:
        return self.step.divisor

    @property
    def is_unscaled(self) -> bool:
        return self.step.raw

    def unscaled(self) -> Ragged:
        return replace(self, step=self.step.unscaled())

    def padded_to(self, steps: int, is_bounded: bool = False) -> Ragged:
        if self.is_bounded:
            return self
        return replace(self, shape=[max(steps, self.shape[0]), *self.shape[1:]], is_bounded=is_bounded)

    def is_sound(self) -> bool:
        return min(self.shape, default=0) >= 1 and self.step.shape == (self.shape[1:] or [1]) and self.step.is_sound()
