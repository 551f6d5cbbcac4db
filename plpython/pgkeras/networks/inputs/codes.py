"""Categories and ids, each of which has an embedding."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pgkeras.networks.inputs.group import ZEROS, InputGroup

if TYPE_CHECKING:
    from pgkeras.spec.network.values import Config
    from pgkeras.spec.network.writing import Layers

CODE_WIDTH = 8
_EMBEDDING_PRIOR = 10


def embedding_penalty(rows: float) -> Config | None:
    penalty = _EMBEDDING_PRIOR / rows
    return {"class_name": "L2", "config": {"l2": penalty}} if penalty else None


@dataclass(frozen=True)
class Codes(InputGroup):
    KIND: ClassVar[str] = "codes"
    vocabularies: list[int]
    """These are the numbers of codes in each column. A column's codes count from 0."""

    @property
    def width(self) -> int:
        return len(self.vocabularies)

    @property
    def embedded_width(self) -> int:
        return CODE_WIDTH * self.width

    @property
    def weights_by_depth(self) -> dict[int, int]:
        return {2: CODE_WIDTH * sum(self.vocabularies)}

    def embed(self, layers: Layers, rows: float) -> list[Config]:
        """Embed all the columns with one table.

        Vectors start at zero and are penalised, so rare values count little.
        """
        offsets = [0, *itertools.accumulate(self.vocabularies[:-1])]
        embedded = layers.add(
            "Embedding",
            "code_embeddings",
            layers.operation("Add", "table_rows", layers.input(self.KIND, self.width), offsets),
            input_dim=sum(self.vocabularies),
            output_dim=CODE_WIDTH,
            embeddings_initializer=ZEROS,
            embeddings_regularizer=embedding_penalty(rows),
        )  # The shape is (width, CODE_WIDTH).
        return [layers.add("Reshape", "codes_flat", embedded, target_shape=[self.embedded_width])]

    @classmethod
    def from_graph(cls, width: int, layers: Mapping[str, Config]) -> Codes:
        offsets = layers["code_embeddings/input"]["inbound_nodes"][0]["args"][1]["config"]["value"]
        ends = [*map(int, offsets), layers["code_embeddings"]["config"]["input_dim"]]
        return cls([end - start for start, end in zip(ends, ends[1:])])

    def is_sound(self) -> bool:
        return min(self.vocabularies, default=0) >= 1
