"""Scoring a stored network in numpy, so that evaluating a dense one never loads TensorFlow."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pgkeras.networks import ensemble
from pgkeras.spec import row_formulas
from pgkeras.spec.calls import plain_name
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network import topology
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe
from pgkeras.worker import custom
from pgkeras.worker.model.numpy_graph import NumpyGraph
from pgkeras.worker.model.numpy_layers import NeedsKerasError, require


class NumpyNetwork:
    """A loaded graph with its loss. The constructor raises NeedsKerasError if it cannot give Keras's losses."""

    def __init__(self, graph: NumpyGraph, architecture: Architecture, encoding: Encoding, recipe: Recipe) -> None:
        self.graph = graph
        self.ensemble = ensemble.settings_of(architecture)
        self.targets = encoding.targets
        self.units = self.example_units = [math.prod(graph.output_shape)]
        self.activations = [output.activation for output in topology.outputs(architecture)]
        formula = row_formulas.find(recipe.loss, row_formulas.LOSSES, np)
        if formula is None or custom.find(recipe.function_table, recipe.loss.name):
            raise NeedsKerasError
        (self._loss_weight, *others) = recipe.loss_weights or [1.0]
        name, target = plain_name(recipe.loss.name), self.targets[0]
        self._takes_numbers = name.startswith("sparse")
        require(not (others or target.follows or (self.units == [1] and "categorical" in name)))
        require(target.IS_CLASS or not self._takes_numbers)
        # Keras takes a cross-entropy from the logits if the network ends in a sigmoid or a softmax.
        self._reads_logits = graph.has_logits and formula.func.__name__.endswith("crossentropy")
        if self._reads_logits:
            formula.keywords["from_logits"] = True
        self._formula = formula
        self._penalty = 0.0 if self.ensemble else graph.penalty()

    def score(self, recipe: Recipe, inputs: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each row's loss, penalties included, and then the outputs."""
        logits, output = self.graph.with_logits(*inputs) if self._reads_logits else [self.graph(*inputs)] * 2
        return [self.losses(truths[0], logits), output.reshape(len(output), -1)]

    def losses(self, truth: np.ndarray, output: np.ndarray) -> np.ndarray:
        if truth.ndim > 1:
            truth = truth.reshape(output.shape)
        else:
            truth = np.maximum(truth, 0)[:, None]
            if self.units != [1] and not self._takes_numbers:
                truth = truth == np.arange(self.units[0])
        values = self._formula(truth.astype(np.float32), output).reshape(len(output), -1)
        return np.asarray(self._loss_weight * values.mean(axis=1, dtype=np.float64) + self._penalty)
