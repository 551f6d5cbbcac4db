"""Matches of two texts. Their column has each row's measures of similarity."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgkeras.columns.match.spec import MEASURES, Match, similarities
from pgkeras.columns.worker import fields, json_values
from pgkeras.columns.worker.codecs import FeatureCodec, Slots, Tensor
from pgkeras.sources.readings.spec import PAIR_SEPARATOR

_SCALE = 3
"""This gives the measures about the spread of a standardised number."""


class MatchCodec(FeatureCodec[Match]):
    field_type = fields.VARYING

    def field_end(self, buffer: bytes, start: int) -> int:
        return fields.text_end(buffer, start)

    def read(self, field: np.ndarray) -> np.ndarray:
        return np.array([_measured(fields.read_text(each)) for each in field])

    def parse(self, value: Any) -> np.ndarray:
        return _measured(json_values.as_free_text(self.part.name, value))

    def encode(self, column: np.ndarray, out: Slots) -> None:
        out.values[:] = column * _SCALE

    @property
    def export_guide(self) -> dict[str, Any]:
        takes = "the similarities of the two texts; docs/text.md of pgkeras defines them"
        return {"dtype": "float32", "shape": [len(MEASURES)], "takes": takes, "measures": [*MEASURES]}

    def export(self, column: Tensor) -> Slots:
        return Slots(column * _SCALE)


def _measured(pair: str) -> np.ndarray:
    first, _, second = pair.partition(PAIR_SEPARATOR)
    return np.array(similarities(first, second), np.float32)


CODEC = MatchCodec
