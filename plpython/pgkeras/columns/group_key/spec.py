"""A column of group_by. It is read as a category is, and chooses the weights instead of feeding the network."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from pgkeras import limits
from pgkeras.columns.category.spec import Category
from pgkeras.networks.inputs.group import InputGroup

NUMBER, DATE, TIMESTAMP, INSTANT, JSON_TEXT = "number", "date", "timestamp", "instant", "json"
"""These are a key's readings besides a category's. An instant is spelt in UTC, so no time zone changes its group."""


@dataclass
class GroupKey(Category):
    KIND: ClassVar[str] = "group_key"
    IS_GROUP_KEY: ClassVar[bool] = True

    @property
    def inputs(self) -> list[InputGroup]:
        return []

    @property
    def shown_type(self) -> str:
        return "boolean" if self.reading == "boolean" else Category.KIND

    @property
    def row_shape(self) -> list[int]:
        return [1]

    def is_sound(self) -> bool:
        return 1 <= len(self.values) <= limits.MAX_EMBEDDINGS and not self.untrained
