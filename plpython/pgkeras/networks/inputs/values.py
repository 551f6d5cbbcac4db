"""Numbers that the network takes as they are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pgkeras.networks.inputs.group import CountedGroup

if TYPE_CHECKING:
    from pgkeras.spec.network.values import Config
    from pgkeras.spec.network.writing import Layers


@dataclass(frozen=True)
class Values(CountedGroup):
    """Plain numbers, which are the only group that a user's network takes too."""

    KIND: ClassVar[str] = "values"

    def embed(self, layers: Layers, rows: float) -> list[Config]:
        return [layers.input(self.KIND, self.count)]
