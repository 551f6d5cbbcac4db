"""Free text, as the vector that a pretrained encoder gives for it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from pgkeras.columns.spec import Feature
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.values import Values
from pgkeras.networks.inputs.vectors import Vectors
from pgkeras.spec.encoders import EncoderName


@dataclass
class Embedded(Feature):
    """A text that an encoder reads. Its inputs are a flag for a missing text, and (vector - means) / scale or zeros."""

    KIND: ClassVar[str] = "embedded"
    IS_TEXT: ClassVar[bool] = True
    encoder: EncoderName
    means: list[float]
    scale: float = 1.0
    apart: bool = False
    """This says whether the vector goes into an input of its own, as for the default network."""

    @property
    def inputs(self) -> list[InputGroup]:
        return [Values(1), Vectors(len(self.means))] if self.apart else [Values(1 + len(self.means))]

    @property
    def encoders(self) -> list[EncoderName]:
        return [self.encoder]

    @property
    def shown_type(self) -> str:
        return "text"

    @property
    def details(self) -> str:
        encoder = self.encoder
        return f"{len(self.means)} numbers from the encoder {encoder.schema}.{encoder.table} ({encoder.digest[:12]})"

    def is_sound(self) -> bool:
        return len(self.means) >= 1 and self.scale > 0
