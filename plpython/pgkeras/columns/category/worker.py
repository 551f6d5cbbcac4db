"""Categories. Their column holds each row's position among the values, or UNKNOWN."""

from __future__ import annotations

import functools
from decimal import Decimal
from typing import Any

import numpy as np

from pgkeras.columns.category.spec import Category
from pgkeras.columns.spec import UNKNOWN
from pgkeras.columns.worker import json_values
from pgkeras.columns.worker.codecs import FeatureCodec, Measurer, Slots, Tensor
from pgkeras.columns.worker.measurers import CountMeasurer
from pgkeras.spec.spellings import Spellings

_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), "false"),
}
_EXPORTED_BOOLEANS: dict[str | None, float] = {"false": 0, "true": 1, None: -1}


class CategoryCodec(FeatureCodec[Category]):
    def __init__(self, part: Category) -> None:
        super().__init__(part)
        count = len(part.values)
        self.slots = np.arange(count + 1)
        """Each position has a slot. Unknown and untrained values share the last, which the index UNKNOWN reaches."""
        self.slots[part.untrained] = count

    @property
    def field_type(self) -> np.dtype:
        return np.dtype(f">i{self.part.code_bytes}")

    def read(self, field: np.ndarray) -> np.ndarray:
        column = field.astype(np.int32)
        column[(column < 0) | (column >= len(self.part.values))] = UNKNOWN
        return column

    def parse(self, value: Any) -> int:
        category = self.part
        if value is None:
            return self._by_text.get(None, UNKNOWN)
        if category.reading == "boolean":
            text = _BOOLEANS.get(json_values.as_text(value).strip().lower())
            if text is None:
                raise json_values.wrong_type(category.name, "true or false", value)
            return self._by_text.get(text, UNKNOWN)
        if type(value) is Decimal:
            return self._by_decimal[value] if value in self._by_decimal else self.parse(float(value))
        if type(value) in (int, float):
            return self._by_number[value] if value in self._by_number else self._position_of_real(value)
        text = category.spelling(json_values.as_text(value))
        position = self._by_text.get(text)
        if position is None and category.merges_spellings:
            position = self._spellings.position(text)
        return UNKNOWN if position is None else position

    def needs_all_digits(self) -> bool:
        return self._has_long_numbers

    def measurer(self) -> Measurer:
        return CountMeasurer(len(self.part.values))

    def encode(self, column: np.ndarray, out: Slots) -> None:
        np.equal(self.slots[column][:, None], np.arange(self.part.width), out=out.values, casting="unsafe")

    def encode_one(self, entry: int, out: Slots) -> None:
        out.values.fill(0)
        if (slot := self.slots[entry]) < out.values.shape[1]:
            out.values[0, slot] = 1

    def corrupted(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        count = len(values)
        return np.where(random.random(count) < 0.5, values, random.integers(UNKNOWN, len(self.part.values), count))

    @property
    def export_guide(self) -> dict[str, Any]:
        if self.part.reading == "boolean":
            return {"dtype": "float32", "null": "NaN"}
        lower_case = {"case": "lower"} if self.part.reading.startswith("caseless") else {}
        return {"dtype": "string", "null": self._spare_text("\\N"), **lower_case}

    def export(self, column: Tensor) -> Slots:
        from keras import ops

        category = self.part
        wanted: np.ndarray
        if category.reading == "boolean":
            found = ops.where(ops.isnan(column), float(_EXPORTED_BOOLEANS[None]), column)
            wanted = np.array([_EXPORTED_BOOLEANS[value] for value in category.values], np.float32)
        else:
            found, wanted = self.exported_lookup(column), np.arange(1, len(category.values) + 1)
        wanted[category.untrained] = -2  # No input equals -2.
        slots = ops.cast(ops.equal(found, wanted), "float32")
        return Slots(ops.concatenate([slots, 1 - ops.sum(slots, 1, keepdims=True)], 1) if category.has_other else slots)

    def exported_lookup(self, column: Tensor) -> Tensor:
        """Return each text's position among the values, from 1, or else 0."""
        import keras

        values = [self._spare_text("\\N") if value is None else value for value in self.part.values]
        variants = [text for text in self.part.variants if text not in self._by_text]
        found = keras.layers.StringLookup(vocabulary=values + variants, oov_token=self._spare_text("[UNK]"))(column)
        if not variants:
            return found
        return keras.ops.take(np.array([*range(len(values) + 1), *(self.parse(text) + 1 for text in variants)]), found)

    @functools.cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.part.values)

    @functools.cached_property
    def _by_text(self) -> dict[str | None, int]:
        return {value: position for position, value in enumerate(self.part.values)}

    @functools.cached_property
    def _by_decimal(self) -> dict[Decimal, int]:
        return self.part.positions_by_number()

    @functools.cached_property
    def _has_long_numbers(self) -> bool:
        return any(abs(number) > 2**53 or Decimal(repr(float(number))) != number for number in self._by_decimal)

    @functools.cached_property
    def _by_number(self) -> dict[float, int]:
        positions = self._by_decimal.items()
        return {int(number) if number == int(number) else float(number): position for number, position in positions}

    @functools.cached_property
    def _by_real(self) -> dict[float, int]:
        return self.part.positions_by_real()

    def _position_of_real(self, value: float) -> int:
        """Find a real's position. JSON has its shortest digits, or on Greenplum 6 nine of them: 0.100000001 for 0.1."""
        if value == int(value):
            return UNKNOWN
        real = np.float32(value)
        is_real = value in (float(str(real)), float(f"{float(real):.9g}"))
        return self._by_real.get(float(real), UNKNOWN) if is_real else UNKNOWN

    def _spare_text(self, text: str) -> str:
        """Put backslashes before `text` until it differs from every value."""
        while text in self._by_text or text in self.part.variants:
            text = "\\" + text
        return text


CODEC = CategoryCodec
