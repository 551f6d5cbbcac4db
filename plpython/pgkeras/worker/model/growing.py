"""Carrying a model's weights over to a network with more inputs, so that it starts with the same predictions."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence

import numpy as np

from pgkeras.columns.spec import OTHER, Feature
from pgkeras.networks import ensemble
from pgkeras.networks.inputs.codes import Codes
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.ranks import RANK_BINS, Ranks
from pgkeras.networks.inputs.sets import Sets
from pgkeras.networks.inputs.values import Values
from pgkeras.spec import serialiser
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.tools import GrowWeights
from pgkeras.worker.model import building

_SUBMODEL = re.compile(r"_team_\d+$")

Name = tuple[str, Hashable]
"""This is a feature's name, with the name of one of its inputs or embeddings."""


def grown_weights(request: GrowWeights) -> bytes:
    """Return the grown weights. A new value starts as an unknown one did, and a new embedding starts at zero."""
    old, new = (building.build(each, seed=0) for each in (request.architecture, request.grown_architecture))
    stored, ends = np.frombuffer(request.payload, np.float32), np.cumsum([np.prod(each.shape) for each in old.weights])
    if len(stored) != ends[-1]:
        raise serialiser.wrong_weight_size(4 * int(ends[-1]), stored.nbytes)
    old.set_weights(
        [piece.reshape(each.shape) for piece, each in zip(np.split(stored, ends[:-1]), old.weights, strict=True)]
    )
    earlier = {layer.name: layer.get_weights() for layer in old.layers}
    growth = _Growth(request.encoding, request.grown_encoding)
    reader = ensemble.HIDDEN_LAYERS[0] if ensemble.settings_of(request.architecture) else new.layers[0].name
    for layer in new.layers:
        role, before, fresh = _SUBMODEL.sub("", layer.name), earlier.get(layer.name, []), layer.get_weights()
        if role == reader:
            layer.set_weights([growth.kernel(before[0], fresh[0]), *before[1:]])
        elif role == "views":
            layer.set_weights([growth.rows_read(before[0].T, fresh[0].T).T])
        elif role == "rank_embeddings" and before:
            layer.set_weights([growth.rank_embeddings(before[0], fresh[0])])
        elif role == "code_embeddings" and before:
            layer.set_weights([growth.embeddings(Codes, [before[0]], fresh[0])])
        elif role.startswith(Sets.EMBEDDINGS):
            tables = [earlier[layer.name.replace(role, f"{Sets.EMBEDDINGS}_{number}")][0] for number in growth.old_sets]
            layer.set_weights([growth.embeddings(Sets, tables, fresh[0], only=int(role.rpartition("_")[2]))])
        elif before:
            layer.set_weights(before)
    return b"".join(each.astype(np.float32).tobytes() for each in new.get_weights())


class _Growth:
    def __init__(self, before: Encoding, after: Encoding) -> None:
        self._before, self._after = before, after
        self.old_sets = range(len(_feeding(before, Sets)))
        self._places = _places(_row_names(before), _row_names(after), OTHER)

    def rows_read(self, old: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        """Rearrange weights whose first axis follows the embedded row."""
        return np.where(self._places[:, None] >= 0, old[self._places], fresh)

    def kernel(self, old: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        """Grow a kernel.

        A new plain value is not zero, so the weights that read it must be. Those values come first in a row.
        """
        values = sum(feature.width_in(Values) for feature in self._after.features)
        return self.rows_read(old, np.where(np.arange(len(fresh))[:, None] < values, 0, fresh))

    def rank_embeddings(self, old: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        names = [
            [(feature.name, name) for feature in encoding.features for name in feature.input_names(Ranks)]
            for encoding in (self._before, self._after)
        ]
        places = _places(names[0], names[1], None)
        grown = np.where(places[:, None, None] >= 0, old[places], fresh)
        for first, second in zip(self._before.features, self._after.features, strict=True):
            if first.rank_knots != second.rank_knots:
                place = names[1].index((first.name, 0))
                grown[place] = _on_other_knots(grown[place], first.rank_knots, second.rank_knots)
        return grown

    def embeddings(
        self, group: type[InputGroup], tables: list[np.ndarray], fresh: np.ndarray, only: int | None = None
    ) -> np.ndarray:
        """Grow a group's embeddings, which the old `tables` hold between them. `only` picks one new feature."""
        features = _feeding(self._after, group)
        old, new = (
            [(feature.name, name) for feature in each for name in [OTHER, *feature.embedded_names]]
            for each in (_feeding(self._before, group), features if only is None else [features[only]])
        )
        places = _places(old, new, OTHER if group is Codes else None)  # An unknown tag counts for nothing.
        return np.where(places[:, None] >= 0, np.vstack([*tables, fresh[:1]])[places], fresh)


def _feeding(encoding: Encoding, group: type[InputGroup]) -> list[Feature]:
    return [feature for feature in encoding.features if feature.width_in(group)]


def _row_names(encoding: Encoding) -> list[Name]:
    """Name each value of the embedded row."""
    names: list[Name] = []
    for group in map(type, encoding.inputs):
        for feature in _feeding(encoding, group):
            width = sum(share.embedded_width for share in feature.inputs if type(share) is group)
            inputs = feature.input_names(group) if group in (Values, Ranks) else [0]
            elements = range(width // len(inputs))
            names += [
                (feature.name, name if group is Values else (group, name, n)) for name in inputs for n in elements
            ]
    return names


def _places(old: Sequence[Name], new: Sequence[Name], fallback: Hashable) -> np.ndarray:
    """Return each new name's place among the old ones, or else that of its feature's `fallback`, or else -1."""
    known = {name: place for place, name in enumerate(old)}

    def place_of(name: Name) -> int:
        is_value = isinstance(name[1], tuple) and isinstance(name[1][-1], bool)
        return known.get(name, known.get((name[0], fallback), -1) if is_value else -1)

    return np.array([*map(place_of, new)], np.intp)


def _on_other_knots(slopes: np.ndarray, old: Sequence[float], new: Sequence[float]) -> np.ndarray:
    """Return the steps of the piecewise linear function that has the same values at the new knots."""
    values = np.vstack([np.zeros_like(slopes[:1]), np.cumsum(slopes, axis=0)])[: len(old)] - slopes.sum(axis=0) / 2
    at_new = np.column_stack([np.interp(new, old, each) for each in values.T])
    steps = np.zeros_like(slopes)
    steps[: len(new) - 1] = np.diff(at_new, axis=0)
    if len(new) <= RANK_BINS:  # A step that no rank reaches only shifts the function.
        steps[-1] = -(at_new[0] + at_new[-1])
    return steps
