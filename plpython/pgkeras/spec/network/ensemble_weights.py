"""Where each of an ensemble's weights lies among the stored ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from pgkeras.columns.spec import RANK_BINS
from pgkeras.spec.network.ensemble import BAG_WIDTH, CODE_WIDTH, RANK_WIDTH, Ensemble


class Weight(NamedTuple):
    submodel: int
    name: str
    shape: tuple[int, ...]
    """With an axis of 1 where the rows go."""


def weights_of(sizes: Ensemble) -> list[Weight]:
    """In Keras's order: by their distance from the output, and then by submodel."""
    depths = zip(*map(_by_depth, sizes.submodels))
    return [
        Weight(submodel, *each) for depth in depths for submodel, shapes in enumerate(depth) for each in shapes.items()
    ]


def weight_count(sizes: Ensemble) -> int:
    return sum(math.prod(weight.shape) for weight in weights_of(sizes))


def interleaved(sizes: Ensemble, each_submodel: Sequence[bytes]) -> bytes:
    """The stored weights of the whole, from those of its submodels."""
    unread, pieces = [memoryview(weights) for weights in each_submodel], []
    for submodel, _, shape in weights_of(sizes):
        size = 4 * math.prod(shape)
        pieces.append(unread[submodel][:size])
        unread[submodel] = unread[submodel][size:]
    return b"".join(pieces)


def _by_depth(submodel: Ensemble) -> list[dict[str, tuple[int, ...]]]:
    members, units, outputs = submodel.members, submodel.units, submodel.outputs
    return [
        {f"terms {number}": (bag.size + 1, BAG_WIDTH) for number, bag in enumerate(submodel.bags)},
        {"ranks": (submodel.ranks, RANK_BINS, RANK_WIDTH), "codes": (sum(submodel.vocabularies), CODE_WIDTH)},
        {"views": (members, 1, submodel.width)},
        {"kernel 1": (submodel.width, units), "bias 1": (units,)},
        {"kernel 2": (units, units), "bias 2": (units,)},
        {"heads": (members, units + submodel.text_width, outputs), "head biases": (members, 1, outputs)},
    ]
