"""Where each of an ensemble's weights lies among the stored ones."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from pgkeras.columns.spec import RANK_BINS
from pgkeras.spec.network.ensemble import BAG_WIDTH, CODE_WIDTH, RANK_WIDTH, Ensemble


class Weight(NamedTuple):
    team: int
    name: str
    shape: tuple[int, ...]
    """With an axis of 1 where the rows go."""


def weights_of(sizes: Ensemble) -> list[Weight]:
    """In Keras's order: by their distance from the output, and then by team."""
    depths = zip(*map(_by_depth, sizes.teams))
    return [Weight(team, *each) for depth in depths for team, shapes in enumerate(depth) for each in shapes.items()]


def weight_count(sizes: Ensemble) -> int:
    return sum(math.prod(weight.shape) for weight in weights_of(sizes))


def interleaved(sizes: Ensemble, each_team: Sequence[bytes]) -> bytes:
    """The stored weights of the whole, from those of its teams."""
    unread, pieces = [memoryview(weights) for weights in each_team], []
    for team, _, shape in weights_of(sizes):
        size = 4 * math.prod(shape)
        pieces.append(unread[team][:size])
        unread[team] = unread[team][size:]
    return b"".join(pieces)


def _by_depth(team: Ensemble) -> list[dict[str, tuple[int, ...]]]:
    members, units, outputs = team.members, team.units, team.outputs
    return [
        {f"terms {number}": (bag.size + 1, BAG_WIDTH) for number, bag in enumerate(team.bags)},
        {"ranks": (team.ranks, RANK_BINS, RANK_WIDTH), "codes": (sum(team.vocabularies), CODE_WIDTH)},
        {"views": (members, 1, team.width)},
        {"kernel 1": (team.width, units), "bias 1": (units,)},
        {"kernel 2": (units, units), "bias 2": (units,)},
        {"heads": (members, units + team.text_width, outputs), "head biases": (members, 1, outputs)},
    ]
