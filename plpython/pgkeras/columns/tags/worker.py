"""Sets of tags. Their column holds each row's text, with an empty one for NULL."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from pgkeras.columns.tags.spec import ELEMENT_MARK, MOST_CHARACTERS, Tags
from pgkeras.columns.worker import bags, json_values
from pgkeras.columns.worker.codecs import Measurer, Slots, Tensor
from pgkeras.columns.worker.measurers import CountMeasurer
from pgkeras.columns.worker.texts import TextFieldCodec
from pgkeras.spec import tags
from pgkeras.spec.spellings import Spellings

_WATCHED_TAGS = 6
"""Drift compares how often each of this many common tags occurs."""


class TagsCodec(TextFieldCodec[Tags]):
    def parse(self, value: Any) -> str:
        if not isinstance(value, list):
            return super().parse(value)
        return "".join(ELEMENT_MARK + json_values.as_text(element) for element in _elements(value))

    def measurer(self) -> Measurer:
        return _TagMeasurer(self)

    def positions(self, text: str) -> list[int]:
        """Return the positions of a row's known tags, each once, with the rarest first."""
        find = self._spellings.position if self.part.merges_spellings else self._spellings.exact.get
        found = {position for position in map(find, self._split(text)) if position is not None}
        return sorted(found - self._untrained, reverse=True)

    def encode(self, column: np.ndarray, out: Slots) -> None:
        slots = self.part.slots
        (out.sets if slots else out.values).fill(0)
        first_rows: dict[str, int] = {}  # Sets repeat, so each is encoded once and then copied.
        sources = [first_rows.setdefault(text, row) for row, text in enumerate(column)]
        for text, row in first_rows.items():
            positions = self.positions(text)
            if slots:
                numbers = [position + 1 for position in positions[:slots]]
                out.values[row, 0] = np.log1p(len(positions))
                out.sets[row, : len(numbers)], out.sets[row, slots : slots + len(numbers)] = numbers, 1
            else:
                out.values[row, positions] = 1
        for filled in (out.values, out.sets) if slots else (out.values,):
            filled[:] = filled[sources]

    def as_numbers(self, column: np.ndarray) -> np.ndarray:
        """Describe each set by its size, its share of known tags, and a flag for each of the commonest tags."""
        watched = range(min(_WATCHED_TAGS, len(self.part.tags)))
        described = np.full((len(column), 2 + len(watched)), np.nan, np.float32)
        for row, text in zip(described, column, strict=True):
            if count := len(set(self._split(text))):
                positions = self.positions(text)
                row[:] = count, len(positions) / count, *(position in positions for position in watched)
        return described

    def put_mean(self, given: Slots, group: np.ndarray, made: Slots, rows: slice) -> None:
        made.values[rows] = bags.mean_values(given.values[group])
        if self.part.slots:
            made.sets[rows] = bags.mean_bag(given.sets[group], len(self.part.tags))

    @property
    def export_guide(self) -> dict[str, Any]:
        takes = "1 for each of the tags that the row has, and else 0"
        return {"dtype": "float32", "shape": [len(self.part.tags)], "takes": takes, "tags": self.part.tags}

    def export(self, column: Tensor) -> Slots:
        from keras import ops

        is_trained = np.ones(len(self.part.tags), np.float32)
        is_trained[self.part.untrained] = 0
        known = column * is_trained
        if not self.part.slots:
            return Slots(known)
        numbers = ops.top_k(known * np.arange(1, len(is_trained) + 1, dtype=np.float32), self.part.slots)[0]
        size = ops.log(1 + ops.sum(known, 1, keepdims=True))
        return Slots(size, sets=ops.concatenate([numbers, ops.clip(numbers, 0, 1)], 1))

    def _split(self, text: str) -> list[str]:
        text = text[:MOST_CHARACTERS]
        if text.startswith(ELEMENT_MARK):
            return [element for element in text.split(ELEMENT_MARK) if element]
        return tags.split(text, self.part.separator)

    @functools.cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self.part.tags)

    @functools.cached_property
    def _untrained(self) -> set[int]:
        return set(self.part.untrained)


def _elements(array: list[Any]) -> Iterator[Any]:
    for item in array:
        if isinstance(item, list):
            yield from _elements(item)
        elif item is not None:
            yield item


class _TagMeasurer(CountMeasurer):
    def __init__(self, codec: TagsCodec) -> None:
        super().__init__(len(codec.part.tags))
        self._codec = codec

    def add(self, column: np.ndarray) -> None:
        positions = {text: self._codec.positions(text) for text in set(column)}
        super().add(np.array([position for text in column for position in positions[text]], np.intp))


CODEC = TagsCodec
