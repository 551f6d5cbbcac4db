"""Matching a network's named inputs and outputs with columns."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pgkeras.spec.network import graph
from pgkeras.spec.network.architecture import INPUT_NAMES, Architecture, input_layers


def input_names(network: Architecture) -> list[str]:
    """Return the inputs' names as the user wrote them, in the order in which the network takes them."""
    return list(network.get(INPUT_NAMES) or (layer["config"]["name"] for layer in input_layers(network)))


def output_names(network: Architecture) -> list[str]:
    """Return the outputs' names. A Sequential model's outputs have none."""
    is_graph = network["class_name"] == "Functional"
    return [source.layer for source in graph.ends(network["config"], "output_layers")] if is_graph else []


def matches(names: Sequence[str], columns: Sequence[str]) -> dict[str, int]:
    """Return the position in `names` of each column that is named there.

    A name matches exactly, or else apart from case and punctuation.
    """
    found = {name: position for position, name in enumerate(names) if name in columns}
    for position, name in enumerate(names):
        similar = [column for column in columns if column not in found and _folded(column) == _folded(name)]
        if len(similar) == 1 and position not in found.values():
            found[similar[0]] = position
    return found


def wired(network: Architecture, columns: Sequence[str]) -> Architecture:
    """Return the network with its inputs in the order of the columns that they are named for.

    The other inputs take the other columns in order. The order of the weights does not change.
    """
    names = input_names(network)
    if len(names) != len(columns):
        return network
    named = matches(names, columns)
    others = (position for position in range(len(names)) if position not in named.values())
    order = [named[column] if column in named else next(others) for column in columns]
    if order == sorted(order):
        return network
    ends = network["config"]["input_layers"]
    config = {**network["config"], "input_layers": [ends[position] for position in order]}
    return {**network, "config": config, INPUT_NAMES: [names[position] for position in order]}


def _folded(name: str) -> str:
    return re.sub(r"\W", "_", name).casefold()
