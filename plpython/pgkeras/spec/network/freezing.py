"""Freezing and unfreezing the layers of a normalised architecture."""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from pgkeras.errors import INVALID_PARAMETER, PgKerasError, did_you_mean, excerpt
from pgkeras.spec.network import allowed, topology
from pgkeras.spec.network.architecture import Architecture, all_layers, inner_layers, normalise
from pgkeras.spec.network.values import Config

Choices = list[tuple[str, bool]]
"""Each pattern matches the names or the classes of layers. A later one overrides an earlier one."""

_HINT = """For example: '{"base": false, "block5_*": true}', or 'true' for every layer."""
_CHANGED_BY_A_FIT = ("InputLayer", "Flatten", "Reshape", "GlobalAveragePooling1D")


def parse_choices(text: str) -> Choices:
    """Read the argument `trainable`."""
    document = json.loads(text)
    if isinstance(document, bool):
        return [("*", document)]
    if isinstance(document, list) and all(isinstance(name, str) for name in document):
        return [("*", False), *((name, True) for name in document)]
    if isinstance(document, dict) and all(isinstance(flag, bool) for flag in document.values()):
        return [*document.items()]
    message = "trainable must be true, false, a list of layers, or a JSON object from layers to true or false"
    raise PgKerasError(INVALID_PARAMETER, message, hint=_HINT)


def with_choices(network: Architecture, choices: Choices) -> Architecture:
    network = copy.deepcopy(network)
    layers = [layer for layer in all_layers(network) if layer is not network]
    for pattern, is_trainable in choices:
        chosen = [layer for layer in layers if any(fnmatchcase(word, pattern) for word in _words(layer))]
        if not chosen:
            hint = did_you_mean(pattern, sorted({word for layer in layers for word in _words(layer)}))
            message = f'trainable names "{excerpt(pattern)}", and the model has no such layer'
            raise PgKerasError(INVALID_PARAMETER, message, hint=hint or "madlib_describe lists the layers.")
        for layer in chosen:
            _set(layer, is_trainable)
    return network


def frozen_like(network: Architecture, document: Any) -> Architecture:
    """Return the network with those layers frozen that a model's JSON, or a list of layers, freezes."""
    network = copy.deepcopy(network)
    top = topology.hidden_chain(document) if isinstance(document, list) else [normalise(document)]
    given, stored = [leaf for layer in top for leaf in _leaves(layer)], [*_leaves(network)]
    by_name = {_words(layer): layer for layer in stored}
    # Keras may reorder a graph's layers, and it numbers their names by what its process made before.
    if len(by_name) == len(stored) and all(_words(layer) in by_name for layer in given):
        pairs = [(layer, by_name[_words(layer)]) for layer in given]
    elif [layer["class_name"] for layer in given] == [layer["class_name"] for layer in stored[: len(given)]]:
        pairs = [*zip(given, stored)]
    elif frozen_flags(*given) == frozen_flags(*stored) or not any(frozen_flags(*given, *stored)):
        return network
    else:
        message = "the given architecture has other layers than the model, so it cannot say which to freeze"
        raise PgKerasError(INVALID_PARAMETER, message, hint="Leave it out, and name the layers in trainable.")
    for wanted, layer in pairs:
        if any(frozen_flags(wanted)) != any(frozen_flags(layer)):
            _set(layer, not any(frozen_flags(wanted)))
    return network


def frozen_flags(*layers: Config) -> list[bool]:
    """Return whether each of these layers, and each inside them, is frozen. A model's own flag has no effect."""
    parts = [part for layer in layers for part in all_layers(layer) if part["class_name"] not in allowed.MODELS]
    return [part["config"].get("trainable") is False for part in parts]


def _words(layer: Config) -> tuple[str, str]:
    return layer["config"]["name"], layer["class_name"]


def _set(layer: Config, is_trainable: bool) -> None:
    for part in all_layers(layer):
        if "trainable" in part["config"]:
            part["config"]["trainable"] = is_trainable


def _leaves(layer: Config) -> Iterator[Config]:
    """Yield the layers of a model and of the models inside it. Any other layer stands for itself."""
    if layer["class_name"] in (*allowed.MODELS, "TimeDistributed"):
        for inner in inner_layers(layer):
            yield from _leaves(inner)
    elif layer["class_name"] not in _CHANGED_BY_A_FIT and layer["module"] not in allowed.OPERATIONS:
        yield layer
