"""A column of many values, as the default network reads it: each has an embedding."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar

from pgkeras.columns.category.spec import Category
from pgkeras.columns.spec import listed, named_values
from pgkeras.networks.inputs.codes import Codes
from pgkeras.networks.inputs.group import InputGroup


@dataclass
class Code(Category):
    """Value i has the code i + 1, and any other has 0. `has_other` tells whether the table had such others."""

    KIND: ClassVar[str] = "code"

    @property
    def inputs(self) -> list[InputGroup]:
        return [Codes([len(self.values) + 1])]

    def input_names(self, group: type[InputGroup]) -> list[Hashable]:
        return [*range(self.width_in(group))]

    @property
    def embedded_names(self) -> list[Hashable]:
        return named_values(self.values, self.untrained)

    @property
    def shown_type(self) -> str:
        return Category.KIND

    @property
    def details(self) -> str:
        return f"an embedding for each of {listed(self.trained_values) or 'no values'}, and one for any other"
