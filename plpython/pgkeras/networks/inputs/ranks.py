"""The ranks of numbers, from which the network learns a piecewise linear function of each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pgkeras.networks.inputs.group import ZEROS, CountedGroup

if TYPE_CHECKING:
    from pgkeras.spec.network.values import Config
    from pgkeras.spec.network.writing import Layers

RANK_BINS = 16
"""A rank runs from 0 to this, and the network learns a slope for each step of it."""
_EMBEDDING_WIDTH = 4


@dataclass(frozen=True)
class Ranks(CountedGroup):
    KIND: ClassVar[str] = "ranks"

    @property
    def embedded_width(self) -> int:
        return _EMBEDDING_WIDTH * self.count

    @property
    def weights_by_depth(self) -> dict[int, int]:
        return {2: RANK_BINS * self.embedded_width}

    def embed(self, layers: Layers, rows: float) -> list[Config]:
        """Encode each rank piecewise linearly over its bins, and give each column a linear embedding of that."""
        given = layers.input(self.KIND, self.count)
        ranks = layers.add("Reshape", "ranks_upright", given, target_shape=[self.count, 1])
        steps = layers.operation("Subtract", "steps", ranks, [step + 0.5 for step in range(RANK_BINS)])
        bins = layers.operation("Clip", "bins", steps, x_min=-0.5, x_max=0.5)  # The shape is (count, RANK_BINS).
        embedded = layers.einsum("rank_embeddings", bins, "bnp,npd->bnd", [self.count, _EMBEDDING_WIDTH], ZEROS)
        return [layers.add("Reshape", "ranks_flat", embedded, target_shape=[self.embedded_width])]
