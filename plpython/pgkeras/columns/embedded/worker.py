"""Text that a pretrained encoder reads. Its column holds the vectors, with zeros for a missing text.

A field is a text, or after `prepared` a V and the vector.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.embedded.spec import Embedded
from pgkeras.columns.worker import fields, json_values
from pgkeras.columns.worker.codecs import FeatureCodec, Measurer, Slots, Tensor
from pgkeras.spec.encoders import kept_text
from pgkeras.spec.serialiser import damaged
from pgkeras.worker.encoders import loaded

_VECTOR = b"V"


class EmbeddedCodec(FeatureCodec[Embedded]):
    field_type = fields.VARYING

    def __init__(self, part: Embedded) -> None:
        super().__init__(part)
        self._means, self._factor = np.array(part.means, np.float32), np.float32(1 / part.scale)

    def field_end(self, buffer: bytes, start: int) -> int:
        return start + 1 + self._means.nbytes if buffer.startswith(_VECTOR, start) else self._input_end(buffer, start)

    def prepared(self, field: np.ndarray) -> np.ndarray:
        return np.array([_VECTOR + vector.tobytes() for vector in self.read(field)], object)

    def read(self, field: np.ndarray) -> np.ndarray:
        column = self._vectors([None if each.startswith(_VECTOR) else self._read_input(each) for each in field])
        for row, each in zip(column, field, strict=True):
            if each.startswith(_VECTOR):
                row[:] = np.frombuffer(each[1:], np.float32)
        return fields.read_elements(self.part.name, column)

    def parse(self, value: Any) -> np.ndarray:
        vector: np.ndarray = self._vectors([self._parse_input(value)])[0]
        return vector

    def measurer(self) -> Measurer:
        return _VectorMeasurer(len(self._means))

    def encode(self, column: np.ndarray, out: Slots) -> None:
        present = column.any(axis=1, keepdims=True)
        out.values[:, :1] = ~present
        np.multiply(column - self._means, self._factor * present, out.vectors if self.part.apart else out.values[:, 1:])

    def as_numbers(self, column: np.ndarray) -> np.ndarray:
        return np.where(column.any(axis=1, keepdims=True), column, np.nan)

    @property
    def export_guide(self) -> dict[str, Any]:
        return {
            "dtype": "float32",
            "shape": [len(self._means)],
            "takes": "the vector that madlib_embed gives for the text, or zeros if that is NULL or blank",
            "encoder": self.part.encoder.table,
            "digest": self.part.encoder.digest,
        }

    def export(self, column: Tensor) -> Slots:
        from keras import ops

        present = ops.sign(ops.max(ops.abs(column), 1, keepdims=True))
        scaled = (column - self._means) * (present * float(self._factor))
        return (
            Slots(1 - present, vectors=scaled) if self.part.apart else Slots(ops.concatenate([1 - present, scaled], 1))
        )

    def _input_end(self, buffer: bytes, start: int) -> int:
        return fields.text_end(buffer, start)

    def _read_input(self, field: bytes) -> Any:
        """Return what the encoder gets, or None if that is missing."""
        return self._unless_blank(fields.read_text(field))

    def _parse_input(self, value: Any) -> Any:
        return self._unless_blank(json_values.as_free_text(self.part.name, value))

    def _unless_blank(self, text: str) -> str | None:
        return text if kept_text(text, self.part.encoder.truncation_side).strip() else None

    def _embed(self, inputs: Sequence[Any]) -> Any:
        return loaded.get(self.part.encoder.digest).embed(inputs)

    def _vectors(self, inputs: Sequence[Any]) -> np.ndarray:
        vectors = np.zeros((len(inputs), len(self._means)), np.float32)
        if present := [row for row, each in enumerate(inputs) if each is not None]:
            embedded = self._embed([inputs[row] for row in present])
            if embedded.shape[1] != len(self._means):
                raise damaged(f'The encoding of "{self.part.name}" does not fit its encoder.')
            vectors[present] = embedded
        return vectors


class _VectorMeasurer:
    def __init__(self, dimensions: int) -> None:
        self._texts, self._sums, self._squares = 0, np.zeros(dimensions), 0.0

    def add(self, column: np.ndarray) -> None:
        self._texts += int(column.any(axis=1).sum())
        self._sums += column.sum(axis=0, dtype=np.float64)
        self._squares += float(np.square(column, dtype=np.float64).sum())

    def report(self) -> dict[str, Any]:
        return {"texts": self._texts, "sums": self._sums.tolist(), "squares": self._squares}


CODEC = EmbeddedCodec
