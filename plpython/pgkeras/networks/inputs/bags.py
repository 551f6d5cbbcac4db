"""The base of the groups whose rows each hold a bag of numbered items with weights."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from pgkeras.networks.inputs.group import ZEROS, InputGroup

if TYPE_CHECKING:
    from pgkeras.spec.network.values import Config
    from pgkeras.spec.network.writing import Layers


@dataclass(frozen=True)
class Bag:
    """A feature's share of the input is `slots` item numbers from 0 to `size`, and then their weights."""

    slots: int
    size: int


@dataclass(frozen=True)
class BagGroup(InputGroup):
    EMBEDDING_WIDTH: ClassVar[int]
    EMBEDDINGS: ClassVar[str]
    """The name of each bag's Embedding layer starts with this."""
    FIRST_READER: ClassVar[str]
    """Of the layers that read the pieces of the input, this is the first by name."""
    bags: list[Bag]

    @property
    def width(self) -> int:
        return sum(2 * bag.slots for bag in self.bags)

    @property
    def dense_width(self) -> int:
        return 0

    @property
    def embedded_width(self) -> int:
        return self.EMBEDDING_WIDTH * len(self.bags)

    @property
    def widest(self) -> int:
        return self.EMBEDDING_WIDTH * max(bag.slots for bag in self.bags)

    @property
    def weight_count(self) -> int:
        return self.EMBEDDING_WIDTH * sum(bag.size + 1 for bag in self.bags)

    def looked_up(self, layers: Layers, split_name: str, **options: Any) -> Iterator[tuple[Config, Config]]:
        """Yield each bag's embedded items, of the shape (slots, EMBEDDING_WIDTH), and their weights."""
        *cuts, width = itertools.accumulate(bag.slots for bag in self.bags for _ in ("numbers", "weights"))
        pieces = layers.operation("Split", split_name, layers.input(self.KIND, width), indices_or_sections=cuts, axis=1)
        for number, bag in enumerate(self.bags):
            numbers, weights = (layers.output(pieces, 2 * number + half) for half in range(2))
            table = {"input_dim": bag.size + 1, "output_dim": self.EMBEDDING_WIDTH, "embeddings_initializer": ZEROS}
            yield layers.add("Embedding", f"{self.EMBEDDINGS}_{number}", numbers, **table, **options), weights

    @classmethod
    def from_graph(cls, width: int, layers: Mapping[str, Config]) -> BagGroup:
        cuts = [0, *layers[f"{cls.FIRST_READER}/input"]["config"]["indices_or_sections"]]
        slots = [end - start for start, end in zip(cuts[::2], cuts[1::2])]
        sizes = [layers[f"{cls.EMBEDDINGS}_{number}"]["config"]["input_dim"] - 1 for number in range(len(slots))]
        return cls([*map(Bag, slots, sizes)])

    def is_sound(self) -> bool:
        return min((min(bag.slots, bag.size) for bag in self.bags), default=0) >= 1
