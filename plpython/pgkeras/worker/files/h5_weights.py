"""The weights of an .h5 file, which lists those of each top-level layer together, with the trainable ones first."""

from __future__ import annotations

import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import h5py
import keras

from pgkeras.spec.network.architecture import Architecture, inner_layers
from pgkeras.worker.files.adapted import AdaptedLayers
from pgkeras.worker.files.older import attribute_text

_STATISTICS = 3
"""An adapted layer has a mean, a variance and a count."""
_MOST_SCOPES = 16


@dataclass(frozen=True, eq=False)
class _Owner:
    """A layer with weights that is neither a model nor a wrapper."""

    layer: keras.Layer
    names: tuple[str, ...]
    """A weight's path may name the layer, or any wrapper that holds nothing else."""
    variables: list[keras.Variable | None]
    """None stands for each statistic of an adapted Normalization layer."""


def load(model: keras.Model, config: Any, network: Architecture, adapted: AdaptedLayers, content: bytes) -> None:
    """Load the weights.

    `model` is built from `network`, which is `config` normalised, with the layers in the same order.
    """
    stated = config["config"] if isinstance(config["config"], list) else config["config"]["layers"]
    with h5py.File(io.BytesIO(content), "r") as file:
        for saved, spec in zip(_without_inputs(stated), _without_inputs(inner_layers(network)), strict=True):
            group = file["model_weights"].get(saved["config"]["name"])
            paths = [] if group is None else list(_weight_paths(group))
            layer = model.get_layer(spec["config"]["name"])
            owners = list(_owners(layer, adapted))
            if (excess := len(paths) - sum(len(owner.variables) for owner in owners)) != 0:
                raise ValueError(f'the file has too {"many" if excess > 0 else "few"} weights for "{layer.name}"')
            listed = _by_path(owners, paths) or _by_position(owners, spec["config"].get("trainable", True))
            for owner in owners:
                _assign(owner, group, [path for path, each in zip(paths, listed, strict=True) if each is owner])


def _owners(layer: keras.Layer, adapted: AdaptedLayers, wrappers: tuple[str, ...] = ()) -> Iterator[_Owner]:
    names = (*wrappers, layer.name)
    if isinstance(layer, keras.layers.TimeDistributed):
        yield from _owners(layer.layer, adapted, names)
    elif isinstance(layer, keras.layers.Bidirectional):
        yield from _owners(layer.forward_layer, adapted)
        yield from _owners(layer.backward_layer, adapted)
    elif isinstance(layer, (keras.Model, keras.layers.Pipeline)):
        for inner in layer.layers:
            yield from _owners(inner, adapted)
    elif variables := [None] * _STATISTICS if adapted.is_marked(layer) else layer.weights:
        yield _Owner(layer, names, variables)


def _by_path(owners: list[_Owner], paths: list[str]) -> list[_Owner] | None:
    """Return each weight's layer, if every path names one.

    Only the paths are sure, since a config may omit what was frozen.
    """
    by_name: dict[str, list[_Owner]] = {}
    for owner in owners:
        for name in owner.names:
            by_name.setdefault(name, []).append(owner)
    listed = []
    for path in paths:
        named = {owner for name in _layer_names(path) for owner in by_name.get(name, ())}
        if len(named) != 1:
            return None
        listed.append(named.pop())
    return listed if Counter(listed) == {owner: len(owner.variables) for owner in owners} else None


def _by_position(owners: list[_Owner], is_trainable: bool) -> list[_Owner]:
    """Match weights to layers by position.

    A frozen model lists none as trainable, even those of a layer unfrozen later.
    """
    weights = [(owner, variable) for owner in owners for variable in owner.variables]
    if is_trainable:
        weights.sort(key=lambda weight: weight[1] is None or not weight[1].trainable)
    return [owner for owner, _ in weights]


def _assign(owner: _Owner, group: h5py.Group, paths: list[str]) -> None:
    if owner.variables[0] is None:
        owner.layer.load_own_variables({str(number): group[path][()] for number, path in enumerate(paths)})
        return
    variables = sorted(owner.layer.weights, key=lambda variable: not variable.trainable)
    names = {variable.name for variable in variables}
    for variable, path in zip(variables, paths, strict=True):
        if path.rpartition("/")[2].partition(":")[0] in names - {variable.name}:
            raise ValueError(f'the file has "{path}" in the place of "{variable.path}"')
        variable.assign(group[path][()])


def _layer_names(path: str) -> Iterator[str]:
    """Return the normalised layer names that a path may hold. In Keras 2 a name may itself have slashes."""
    scopes = [re.sub(r"[^A-Za-z0-9_.-]", "_", scope) for scope in path.split("/")[:-1][-_MOST_SCOPES:]]
    return ("_".join(scopes[start:stop]) for start, stop in itertools.combinations(range(len(scopes) + 1), 2))


def _without_inputs(layers: list[Any]) -> list[Any]:
    return [layer for layer in layers if layer["class_name"] != "InputLayer"]


def _weight_paths(group: h5py.Group) -> Iterator[str]:
    """Read a group's list of weights, which if long is cut into weight_names0, weight_names1 and so on."""
    pieces = [key for key in group.attrs if key.startswith("weight_names")]
    for key in sorted(pieces, key=lambda key: (len(key), key)):
        yield from map(attribute_text, group.attrs[key])
