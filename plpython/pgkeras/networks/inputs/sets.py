"""Sets of tags or ids, each of which is embedded as the sum of its members' vectors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pgkeras.networks.inputs.bags import BagGroup
from pgkeras.networks.inputs.codes import CODE_WIDTH, embedding_penalty

if TYPE_CHECKING:
    from pgkeras.spec.network.values import Config
    from pgkeras.spec.network.writing import Layers


@dataclass(frozen=True)
class Sets(BagGroup):
    KIND: ClassVar[str] = "sets"
    EMBEDDING_WIDTH: ClassVar[int] = CODE_WIDTH
    EMBEDDINGS: ClassVar[str] = "tag_embeddings"
    FIRST_READER: ClassVar[str] = "set_0"

    @property
    def weights_by_depth(self) -> dict[int, int]:
        return {2: self.weight_count}

    def embed(self, layers: Layers, rows: float) -> list[Config]:
        members = self.looked_up(layers, "set_pieces", embeddings_regularizer=embedding_penalty(rows))
        return [
            layers.add("Dot", f"set_{number}", [weights, embedded], axes=1)
            for number, (embedded, weights) in enumerate(members)
        ]
