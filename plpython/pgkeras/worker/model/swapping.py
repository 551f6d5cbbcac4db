"""The losses of some rows when each feature in turn takes its values from other rows."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from pgkeras.networks import ensemble
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.vectorizer import Vectorizer
from pgkeras.worker.metrics.tally import ScoredNetwork
from pgkeras.worker.model.numpy_graph import VALUES_IN_CACHE
from pgkeras.worker.model.numpy_network import NumpyNetwork

Arrays = Sequence[np.ndarray]


class Swaps(Protocol):
    most_rows: int

    def losses(self, own: Arrays, other: Arrays, truths: Arrays, features: Iterable[int]) -> Iterator[np.ndarray]:
        """Yield the losses of the inputs `own`, and then those with each of the features taken from `other`."""


def swaps_for(network: ScoredNetwork, recipe: Recipe, encoding: Encoding) -> Swaps:
    if isinstance(network, NumpyNetwork) and network.ensemble and encoding.joined:
        return InFirstLayer(network, network.ensemble, encoding)
    return InInputs(network, recipe, encoding)


class InInputs:
    """This runs the whole network for each feature."""

    most_rows = sys.maxsize

    def __init__(self, network: ScoredNetwork, recipe: Recipe, encoding: Encoding) -> None:
        self._network = network
        self._recipe = recipe
        self._vectorizer = Vectorizer(encoding)

    def losses(self, own: Arrays, other: Arrays, truths: Arrays, features: Iterable[int]) -> Iterator[np.ndarray]:
        mixed = [each.copy() for each in own]
        own_slots, other_slots, slots = map(self._vectorizer.slots, (own, other, mixed))
        yield self._network.score(self._recipe, mixed, truths)[0]
        for feature in features:
            _copy(other_slots[feature], slots[feature])
            yield self._network.score(self._recipe, mixed, truths)[0]
            _copy(own_slots[feature], slots[feature])


class InFirstLayer:
    """The default network embeds each feature by itself, and its first layer is linear in the embeddings.

    So a swap adds a small product to that layer's sums, and only the layers after it run again.
    """

    def __init__(self, network: NumpyNetwork, sizes: ensemble.Ensemble, encoding: Encoding) -> None:
        self._network, graph = network, network.graph
        self._text_start = sizes.width - sizes.text_width
        self._places = _embedded_places(sizes, encoding)
        self._factors = []
        rows, sums, texts = [], [], []
        for suffix in map(ensemble.layer_suffix, range(len(sizes.submodels))):
            views, first = (name + suffix for name in (ensemble.VIEWS_LAYER, ensemble.HIDDEN_LAYERS[0]))
            self._factors.append((graph.weights[views][0], graph.weights[first][0]))
            rows += graph.first_stage(views).reads
            sums.append(graph.first_stage(first).writes)
            texts += [graph.first_stage(ensemble.TEXTS_LAYER + suffix).writes] if sizes.text_width else []
        self._embed = graph.part(range(len(sizes.inputs)), rows)
        self._first_layer = graph.part(rows, sums)
        self._rest = graph.part([*sums, *texts], [graph.output_slot])
        self.most_rows = max(1, 2 * VALUES_IN_CACHE // sizes.widest)

    def losses(self, own: Arrays, other: Arrays, truths: Arrays, features: Iterable[int]) -> Iterator[np.ndarray]:
        rows, other_rows = self._embed(*own), self._embed(*other)
        sums = self._first_layer(*rows)
        texts = [row[:, self._text_start :] for row in rows if row.shape[1] > self._text_start]
        yield self._network.losses(truths[0], *self._rest(*sums, *texts))
        for places in map(self._places.__getitem__, features):
            new_sums, new_texts = [], [each.copy() for each in texts]
            for (scales, kernel), row, other_row, before in zip(self._factors, rows, other_rows, sums, strict=True):
                of_members = scales.T[places, :, None] * kernel[places, None]
                change = np.dot(other_row[:, places] - row[:, places], of_members.reshape(len(places), before[0].size))
                change = change.reshape(before.shape)
                new_sums.append(np.add(change, before, change))
            of_texts = places[places >= self._text_start]
            for each, other_row in zip(new_texts, other_rows, strict=False):
                each[:, of_texts - self._text_start] = other_row[:, of_texts]
            yield self._network.losses(truths[0], *self._rest(*new_sums, *new_texts))


def _embedded_places(sizes: ensemble.Ensemble, encoding: Encoding) -> list[np.ndarray]:
    """Return the positions of each feature's values in an embedded row, which has the texts at its end."""
    owners = [
        number
        for group in sorted(sizes.inputs, key=lambda group: group.IS_TEXT)
        for number, feature in enumerate(encoding.features)
        for share in feature.inputs
        if type(share) is type(group)
        for _ in range(share.embedded_width)
    ]
    return [np.flatnonzero(np.equal(owners, number)) for number in range(len(encoding.features))]


def _copy(source: Iterable[np.ndarray | None], destination: Iterable[np.ndarray | None]) -> None:
    for given, room in zip(source, destination, strict=True):
        if room is not None:
            room[...] = given
