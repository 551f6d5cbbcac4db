"""Connecting a network's inputs and outputs with an encoding's columns."""

from __future__ import annotations

import math

from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.spec.encoding import Encoding, shape_text
from pgkeras.spec.network import masks, topology, wiring
from pgkeras.spec.network.architecture import Architecture


def fit_inputs(network: Architecture, encoding: Encoding, is_wired: bool = False) -> Architecture:
    """Return the user's network as it runs on these columns, or the same object if it needs no change.

    It gets an input if it states none, its named inputs get their columns, and its masks are passed on.
    """
    if topology.input_shapes(network) == [None] and len(encoding.input_shapes) == 1:
        network = topology.with_input(network, encoding.input_shapes[0])
    if not (encoding.joined or is_wired):
        network = wiring.wired(network, [feature.name for feature in encoding.features])
    check_inputs(network, encoding)
    _check_output_names(network, [target.name for target in encoding.targets])
    return masks.passed_on(network)


def check_inputs(network: Architecture, encoding: Encoding) -> None:
    """Refuse inputs that the features do not fit.

    A flat array may fill any shape, and axes of length 1 do not count.
    """
    wanted, given = topology.input_shapes(network), encoding.input_shapes
    widths = ", ".join(f'"{feature.name}" {feature.width}' for feature in encoding.features[:20])
    detail = f"Values from each column: {widths}."
    if len(wanted) != len(given):
        raise PgKerasError(
            INVALID_PARAMETER, f"the architecture has {len(wanted)} inputs, but the data gives {len(given)}", detail
        )
    for number, (takes, gives) in enumerate(zip(wanted, given)):
        if number in encoding.ragged_inputs and takes == (None, 1) and len(gives) == 1:
            continue
        if takes is None or not _compatible(takes, gives):
            raise PgKerasError(
                INVALID_PARAMETER,
                f"the architecture takes an input of shape {shape_text(takes)}, but the data gives {shape_text(gives)}",
                detail,
                "Change the input layer, or give madlib_fit only the hidden layers.",
            )


def _check_output_names(network: Architecture, targets: list[str]) -> None:
    """Refuse outputs that are named after the targets in another order. Reordering them would reorder the weights."""
    names = wiring.output_names(network)
    named = wiring.matches(names, targets) if len(names) == len(targets) else {}
    if any(targets[position] != target for target, position in named.items()):
        raise PgKerasError(
            INVALID_PARAMETER,
            "the architecture's outputs are named for the target columns, but are in another order",
            f"The outputs are {', '.join(names)}, and the columns are {', '.join(targets)}.",
            "List the dependent columns in the order of the outputs.",
        )


def _compatible(takes: tuple[int | None, ...], gives: tuple[int, ...]) -> bool:
    if None in takes:
        return len(takes) == len(gives) and all(size in (None, given) for size, given in zip(takes, gives))
    kept, offered = ([size for size in shape if size and size > 1] for shape in (takes, gives))
    return kept == offered or (1 in (len(kept), len(offered)) and math.prod(kept) == math.prod(offered))
