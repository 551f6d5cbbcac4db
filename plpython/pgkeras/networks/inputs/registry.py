"""The list of the groups of inputs."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable

from pgkeras.networks.inputs import codes, images, ranks, sets, terms, values, vectors
from pgkeras.networks.inputs.group import InputGroup

GROUPS: tuple[type[InputGroup], ...] = (
    values.Values,
    ranks.Ranks,
    codes.Codes,
    sets.Sets,
    terms.Terms,
    vectors.Vectors,
    images.Images,
)
"""The network takes its inputs in this order, on which stored models depend. A new group may go anywhere."""


def joined(shares: Iterable[InputGroup]) -> list[InputGroup]:
    """Add up the features' shares of each group, and return the groups that are not empty."""
    by_group: dict[type[InputGroup], list[InputGroup]] = {group: [] for group in GROUPS}
    for share in shares:
        if share.width:
            by_group[type(share)].append(share)
    return [functools.reduce(operator.add, found) for found in by_group.values() if found]
