"""A column of a few values, as one input for each."""

from __future__ import annotations

import array
import functools
import re
import string
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import ClassVar, Optional

from pgkeras import limits
from pgkeras.columns.spec import MAX_CODES, OTHER, Feature, listed, named_values
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.values import Values

_NUMBER = re.compile(r"\s*[-+]?([0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})([eE][-+]?[0-9]{1,2})?\s*", re.ASCII)
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass
class Category(Feature):
    """Each value has a slot. Any other value sets the last slot if `has_other`, and otherwise none."""

    KIND: ClassVar[str] = "category"
    IS_CATEGORICAL: ClassVar[bool] = True
    values: list[Optional[str]]
    has_other: bool = False
    reading: str = "text"
    """This says how values are compared.

    `boolean` has the values false and true, and `spelling` explains the others.
    """
    untrained: list[int] = field(default_factory=list)
    """These are the positions of values that count as unknown, since the training rows lacked them."""
    merges_spellings: bool = False
    """This says whether a text is the value that differs from it only in case, outer spaces or Unicode form."""
    variants: list[str] = field(default_factory=list)
    """These are the other spellings that the table had. An export needs them, since Keras cannot merge any."""

    @property
    def code_bytes(self) -> int:
        """Return the bytes that a value's position takes in a record."""
        return 2 if len(self.values) <= MAX_CODES else 4

    @property
    def inputs(self) -> list[InputGroup]:
        return [Values(len(self.values) + self.has_other)]

    def input_names(self, group: type[InputGroup]) -> list[Hashable]:
        return [*named_values(self.values, self.untrained), OTHER][: self.width_in(group)]

    @property
    def shown_type(self) -> str:
        return "boolean" if self.reading == "boolean" else self.KIND

    @property
    def details(self) -> str:
        return listed(self.trained_values) + (", and one slot for any other" if self.has_other else "")

    @property
    def texts(self) -> Sequence[str | None]:
        return self.values

    @property
    def unseen_positions(self) -> Sequence[int]:
        return self.untrained

    @property
    def trained_values(self) -> list[str | None]:
        untrained = set(self.untrained)
        return [value for position, value in enumerate(self.values) if position not in untrained]

    def is_sound(self) -> bool:
        in_range = all(0 <= position < len(self.values) for position in self.untrained)
        return self.width >= 1 and len(self.values) <= limits.MAX_EMBEDDINGS and in_range

    @functools.cached_property
    def ignores_padding(self) -> bool:
        """Return whether trailing spaces are ignored.

        Plain text ignores them if no value has any, as it may become char(n).
        """
        has_padding = any(value and value.endswith(" ") for value in self.values)
        return self.reading == "padded" or (self.reading == "text" and not has_padding)

    def spelling(self, text: str) -> str:
        """Return one canonical spelling for all those that the column's type, char(n) or citext, takes as equal."""
        if self.ignores_padding:
            return text.rstrip(" ")
        if self.reading == "caseless":  # The server also lowers each letter by itself.
            return "".join(letter.lower()[0] for letter in text)
        return text.translate(_ASCII_LOWER) if self.reading == "caseless_ascii" else text

    def positions_by_number(self) -> dict[Decimal, int]:
        """Map numbers to positions, for a column that has become numeric. Of '01' and '1', the shorter wins."""
        spelt = [(value, position) for position, value in enumerate(self.values) if value and _NUMBER.fullmatch(value)]
        longest_first = sorted(spelt, key=lambda pair: -len(pair[0]))
        return {Decimal(value): position for value, position in longest_first}

    def positions_by_real(self) -> dict[float, int]:
        """Map numbers to positions, for a column of the type real, which has only the nearest float32."""
        positions = self.positions_by_number()
        return dict(zip(array.array("f", map(float, positions)), positions.values()))
