"""The vectors that pretrained encoders give."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pgkeras.networks.inputs.group import CountedGroup

if TYPE_CHECKING:
    from pgkeras.spec.network.values import Config
    from pgkeras.spec.network.writing import Layers

_DROPPED_ELEMENTS = 0.4


@dataclass(frozen=True)
class Vectors(CountedGroup):
    KIND: ClassVar[str] = "vectors"
    IS_TEXT: ClassVar[bool] = True

    def embed(self, layers: Layers, rows: float) -> list[Config]:
        return [layers.add("Dropout", "kept_elements", layers.input(self.KIND, self.count), rate=_DROPPED_ELEMENTS)]
