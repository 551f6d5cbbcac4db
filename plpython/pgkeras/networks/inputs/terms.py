"""Bags of terms, each of which is embedded as the weighted sum of its terms' vectors."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from pgkeras.networks.inputs.group import ZEROS, InputGroup
from pgkeras.spec.network.values import Config
from pgkeras.spec.network.writing import Layers

_BAG_WIDTH = 64
_DROPPED_TERMS = 0.8


@dataclass(frozen=True)
class Bag:
    """A text's share of the input is `slots` term numbers from 0 to `size`, and then their weights."""

    slots: int
    size: int


@dataclass(frozen=True)
class Terms(InputGroup):
    KIND: ClassVar[str] = "terms"
    IS_TEXT: ClassVar[bool] = True
    bags: list[Bag]

    @property
    def width(self) -> int:
        return sum(2 * bag.slots for bag in self.bags)

    @property
    def dense_width(self) -> int:
        return 0

    @property
    def embedded_width(self) -> int:
        return _BAG_WIDTH * len(self.bags)

    @property
    def widest(self) -> int:
        return _BAG_WIDTH * max(bag.slots for bag in self.bags)

    @property
    def weights_by_depth(self) -> dict[int, int]:
        return {3: _BAG_WIDTH * sum(bag.size + 1 for bag in self.bags)}

    def embed(self, layers: Layers, rows: float) -> list[Config]:
        """Heavy dropout keeps a few terms from deciding the prediction."""
        *cuts, width = itertools.accumulate(bag.slots for bag in self.bags for _ in ("numbers", "weights"))
        pieces = layers.operation("Split", "bags", layers.input(self.KIND, width), indices_or_sections=cuts, axis=1)
        blocks = []
        for number, bag in enumerate(self.bags):
            numbers, weights = (layers.output(pieces, 2 * number + half) for half in range(2))
            table = {"input_dim": bag.size + 1, "output_dim": _BAG_WIDTH, "embeddings_initializer": ZEROS}
            embedded = layers.add("Embedding", f"term_embeddings_{number}", numbers, **table)  # (slots, _BAG_WIDTH)
            kept = layers.add("Dropout", f"kept_terms_{number}", weights, rate=_DROPPED_TERMS)
            blocks.append(layers.add("Dot", f"bag_{number}", [kept, embedded], axes=1))
        return blocks

    @classmethod
    def from_graph(cls, width: int, layers: Mapping[str, Config]) -> Terms:
        cuts = [0, *layers["kept_terms_0/input"]["config"]["indices_or_sections"]]
        slots = [end - start for start, end in zip(cuts[::2], cuts[1::2])]
        sizes = [layers[f"term_embeddings_{number}"]["config"]["input_dim"] - 1 for number in range(len(slots))]
        return cls([*map(Bag, slots, sizes)])

    def is_sound(self) -> bool:
        return min((min(bag.slots, bag.size) for bag in self.bags), default=0) >= 1
