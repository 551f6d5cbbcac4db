"""The base of the codecs whose field is a text."""

from __future__ import annotations

from typing import Any

import numpy as np

from pgkeras.columns.worker import fields, json_values
from pgkeras.columns.worker.codecs import AnyFeature, FeatureCodec, Slots


class TextFieldCodec(FeatureCodec[AnyFeature]):
    """The column holds the texts, with an empty one for NULL."""

    field_type = fields.VARYING

    def field_end(self, buffer: bytes, start: int) -> int:
        return fields.text_end(buffer, start)

    def read(self, field: np.ndarray) -> np.ndarray:
        return np.array([fields.read_text(each) for each in field], object)

    def parse(self, value: Any) -> str:
        return json_values.as_free_text(self.part.name, value)

    def encode_one(self, entry: str, out: Slots) -> None:
        self.encode(np.array([entry], object), out)
