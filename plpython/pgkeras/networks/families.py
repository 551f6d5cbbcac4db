"""Reading an architecture together with its family, which says whether it is the default network.

A fit records the family. A model from 0.2.0, an imported file and an edited copy have none that holds, so their
graphs are compared with the default network's, once, as they are read.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

from pgkeras.errors import PgKerasError
from pgkeras.networks.ensemble import (
    FAMILY,
    HEADS_LAYER,
    HIDDEN_LAYERS,
    MEMBERS_LAYER,
    Ensemble,
    layer_suffix,
    settings_of,
)
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.registry import GROUPS, joined
from pgkeras.spec import serialiser
from pgkeras.spec.network import allowed, graph
from pgkeras.spec.network.architecture import Architecture, normalise
from pgkeras.spec.network.values import Config
from pgkeras.spec.network.writing import Layers

_NOT_COMPUTED = ("_initializer", "_regularizer", "trainable", "name")


def read(document: Any) -> Architecture:
    """Normalise an untrusted document, and record its family."""
    architecture = normalise(document)
    layers = architecture["config"]["layers"]
    if not any(layer["config"]["name"] == MEMBERS_LAYER for layer in layers):
        return architecture
    sizes = _recorded(document, len(layers)) or _recognised(architecture)
    return sizes.recorded_in(architecture) if sizes else architecture


def _recorded(document: Config, layer_count: int) -> Ensemble | None:
    try:
        sizes = settings_of(document)
        if sizes is None or sizes.recorded_in(document)[FAMILY] != document[FAMILY]:
            return None
        layers = Layers()
        for group in _checked(sizes).inputs:
            group.embed(layers, math.inf)
        # Settings that describe far more layers than the graph has would take too much memory to write out.
        return sizes if (1 + len(sizes.pooled)) * (1 + layers.count - len(sizes.inputs)) <= layer_count else None
    except (LookupError, TypeError, ValueError, serialiser.MismatchError):
        return None


def _checked(sizes: Ensemble) -> Ensemble:
    pairs = [(members, units) for members, units in sizes.pooled]
    counts = [sizes.members, sizes.units, sizes.outputs, *itertools.chain(*pairs)]
    if not (isinstance(sizes.activation, str) and all(type(count) is int and count > 0 for count in counts)):
        raise ValueError
    inputs = serialiser.reader(list[InputGroup])(
        serialiser.dump(sizes.inputs)
    )  # This checks the types of their fields.
    if not (all(group.is_sound() for group in inputs) and inputs == joined(inputs)):
        raise ValueError
    return sizes


def _recognised(architecture: Architecture) -> Ensemble | None:
    """Return the settings of the ensemble that computes just what the graph does, with its weights in that order."""
    if "weight_order" in architecture:
        return None
    layers = _by_name(architecture)
    try:
        ensemble = _checked(_sizes(layers))
        expected = ensemble.architecture()
    except (LookupError, TypeError, ValueError, PgKerasError, serialiser.MismatchError):
        return None
    found, wanted = architecture["config"], _by_name(expected)
    same_ends = all(found.get(key) == expected["config"][key] for key in ("input_layers", "output_layers"))
    same_layers = layers.keys() == wanted.keys() and all(_computes_alike(wanted[key], layers[key]) for key in wanted)
    return ensemble if same_ends and same_layers else None


def _by_name(architecture: Architecture) -> dict[str, Config]:
    """Index the layers by name.

    Keras renames operations when it loads a file, so each is named after the layer it feeds.
    """
    layers = {layer["config"]["name"]: layer for layer in architecture["config"]["layers"]}
    names = {name: name for name, layer in layers.items() if layer["module"] not in allowed.OPERATIONS}
    readers = sorted(names)
    for reader in readers:
        for call in layers[reader].get("inbound_nodes", ()):
            for source in graph.call_sources(call):
                if source.layer not in names:
                    names[source.layer] = f"{names[reader]}/input"
                    readers.append(source.layer)

    def renamed(source: graph.Source) -> graph.Source:
        return source._replace(layer=names[source.layer])

    return {
        name: {**layers[old], "inbound_nodes": graph.replace_tensors(layers[old].get("inbound_nodes", []), renamed)}
        for old, name in names.items()
    }


def _sizes(layers: dict[str, Config]) -> Ensemble:
    fed = [group for group in GROUPS if group.KIND in layers]
    inputs = [group.from_graph(layers[group.KIND]["config"]["batch_shape"][1], layers) for group in fed]
    last_layer = HEADS_LAYER if HEADS_LAYER in layers else MEMBERS_LAYER
    suffixes = itertools.takewhile(lambda suffix: last_layer + suffix in layers, map(layer_suffix, itertools.count()))
    first, *others = (
        (layers[last_layer + suffix]["config"]["output_shape"][0], layers[HIDDEN_LAYERS[0] + suffix]["config"]["units"])
        for suffix in suffixes
    )
    last = layers[last_layer]["config"]
    _, outputs = last["output_shape"]
    return Ensemble(*first, outputs, str(last["activation"]), inputs, tuple(others))


def _computes_alike(expected: Config, found: Config) -> bool:
    """Return whether two configs compute alike.

    Keras writes out arguments left at their defaults, all of which are off.
    """
    if (expected["module"], expected["class_name"]) != (found["module"], found["class_name"]):
        return False
    return _calls(expected) == _calls(found) and _arguments(expected) == _arguments(found)


def _arguments(layer: Config) -> Config:
    return {key: value for key, value in layer["config"].items() if value and not key.endswith(_NOT_COMPUTED)}


def _calls(layer: Config) -> list[Any]:
    return [(call["args"], any(call["kwargs"].values())) for call in layer["inbound_nodes"]]
