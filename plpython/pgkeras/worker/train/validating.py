"""Choosing what scores a network while it trains."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pgkeras.spec.messages.training import Definition
from pgkeras.spec.recipe import Recipe
from pgkeras.worker import runtime
from pgkeras.worker.metrics.tally import ScoredNetwork
from pgkeras.worker.model.network import Network
from pgkeras.worker.model.numpy_graph import NumpyGraph
from pgkeras.worker.model.numpy_layers import NeedsKerasError
from pgkeras.worker.model.numpy_network import NumpyNetwork
from pgkeras.worker.model.variables import FlatVariables

_MOST_COPIED_BYTES = 8 * 1024**2


class _Mirror(NumpyNetwork):
    """This scores with the weights that a Keras model has at the time."""

    def __init__(self, weights: FlatVariables, definition: Definition) -> None:
        architecture = definition.architecture
        super().__init__(NumpyGraph(architecture), architecture, definition.encoding, definition.recipe)
        self._weights = weights

    def score(self, recipe: Recipe, inputs: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> list[np.ndarray]:
        self.graph.load(self._weights.read(0))
        return super().score(recipe, inputs, truths)


def scorer_for(network: Network, definition: Definition) -> ScoredNetwork:
    """Score a small default network as it will be served, in numpy, which saves tracing a second graph."""
    is_small = network.weights.size <= _MOST_COPIED_BYTES
    if network.ensemble and is_small and definition.recipe.function_table is None and not runtime.has_gpu():
        with suppress(NeedsKerasError):
            return _Mirror(network.weights, definition)
    return network
