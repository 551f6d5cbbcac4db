"""A target that is an array which the output should equal, as in MADlib."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from pgkeras.columns.spec import Target


@dataclass
class Vector(Target):
    KIND: ClassVar[str] = "vector"
    IS_ARRAY: ClassVar[bool] = True
    IS_RAW_OUTPUT: ClassVar[bool] = True
    width: int = 0
    fractional: bool = False
    """This says whether a packed table holds the array as float32, since int16 would change its values."""

    @property
    def row_bytes(self) -> int:
        return 4 * self.width

    @property
    def packed_element_bytes(self) -> int:
        return 4 if self.fractional else 2
