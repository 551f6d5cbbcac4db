"""Checking that a network's inputs take what an encoding gives."""

from __future__ import annotations

import math

from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.spec.encoding import Encoding, shape_text
from pgkeras.spec.network import topology
from pgkeras.spec.network.architecture import Architecture


def fit_inputs(network: Architecture, encoding: Encoding) -> Architecture:
    """The network, given an input if it states none. A flat array may fill any shape, and axes of 1 do not count."""
    wanted, given = topology.input_shapes(network), encoding.input_shapes
    if wanted == [None] and len(given) == 1:
        return topology.with_input(network, given[0])
    widths = ", ".join(f'"{feature.name}" {feature.width}' for feature in encoding.features[:20])
    detail = f"Values from each column: {widths}."
    if len(wanted) != len(given):
        raise PgKerasError(
            INVALID_PARAMETER, f"the architecture has {len(wanted)} inputs, but the data gives {len(given)}", detail
        )
    for takes, gives in zip(wanted, given):
        if takes is None or not _compatible(takes, gives):
            raise PgKerasError(
                INVALID_PARAMETER,
                f"the architecture takes an input of shape {shape_text(takes)}, but the data gives {shape_text(gives)}",
                detail,
                "Change the input layer, or give madlib_fit only the hidden layers.",
            )
    return network


def _compatible(takes: tuple[int | None, ...], gives: tuple[int, ...]) -> bool:
    if None in takes:
        return len(takes) == len(gives) and all(size in (None, given) for size, given in zip(takes, gives))
    kept, offered = ([size for size in shape if size and size > 1] for shape in (takes, gives))
    return kept == offered or (1 in (len(kept), len(offered)) and math.prod(kept) == math.prod(offered))
