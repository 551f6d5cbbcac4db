"""Bags of terms, each of which is embedded as the weighted sum of its terms' vectors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pgkeras.networks.inputs.bags import BagGroup

if TYPE_CHECKING:
    from pgkeras.spec.network.values import Config
    from pgkeras.spec.network.writing import Layers

_DROPPED_TERMS = 0.8


@dataclass(frozen=True)
class Terms(BagGroup):
    KIND: ClassVar[str] = "terms"
    IS_TEXT: ClassVar[bool] = True
    EMBEDDING_WIDTH: ClassVar[int] = 64
    EMBEDDINGS: ClassVar[str] = "term_embeddings"
    FIRST_READER: ClassVar[str] = "kept_terms_0"

    @property
    def weights_by_depth(self) -> dict[int, int]:
        return {3: self.weight_count}

    def embed(self, layers: Layers, rows: float) -> list[Config]:
        """Embed each bag as a weighted sum. Heavy dropout keeps a few terms from deciding the prediction."""
        blocks = []
        for number, (embedded, weights) in enumerate(self.looked_up(layers, "bags")):
            kept = layers.add("Dropout", f"kept_terms_{number}", weights, rate=_DROPPED_TERMS)
            blocks.append(layers.add("Dot", f"bag_{number}", [kept, embedded], axes=1))
        return blocks
