"""A Keras model with its compiled forward pass and loss."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pgkeras.columns.worker.codecs import target_codec
from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network import ensemble, topology
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.worker import custom
from pgkeras.worker.model import answers, building, losses
from pgkeras.worker.model.id_checks import IdChecks
from pgkeras.worker.model.variables import FlatVariables
from pgkeras.tasks.forecast.worker.loss import pinball_losses

Tensor = Any
RowLosses = Callable[[Sequence[Tensor], Sequence[Tensor], Tensor], Tensor]
"""Takes a batch's truths, its outputs, and the number of its first rows that are real rather than padding."""

_ACTIVATION_VALUES = 4_000_000
# Kernels round the rows after the last whole vector in another way. Equal rows would then not tie in a ranking.
_VECTOR_ROWS = 16


class Network:
    def __init__(self, architecture: Architecture, encoding: Encoding, seed: int) -> None:
        self.model = building.build(architecture, seed)
        self.weights = FlatVariables(building.stored_variables(self.model))
        self.is_dense = topology.is_dense(architecture)
        self.ensemble = ensemble.settings_of(architecture)
        self.targets = encoding.targets
        answers.check_outputs(self.targets, [tuple(output.shape[1:]) for output in self.model.outputs])
        self.units = [output.shape[1] for output in self.model.outputs]
        self.activations = [output.activation for output in topology.outputs(architecture)]
        self.input_shapes = encoding.input_shapes
        self.ids = IdChecks(architecture, encoding)
        self._scorers: dict[str, Callable[..., Any]] = {}
        widest = max(encoding.width * (1 if self.is_dense else 32), math.isqrt(self.weights.size))
        if sizes := self.ensemble:
            self._members = keras.Model(self.model.input, self.model.get_layer(ensemble.MEMBERS_LAYER).output)
            widest = sizes.widest
        most_rows = max(1, _ACTIVATION_VALUES // widest)
        self._vector_rows = _VECTOR_ROWS if self.is_dense and most_rows >= _VECTOR_ROWS else 1
        self._batch_rows = most_rows - most_rows % self._vector_rows

    def call(self, inputs: Sequence[Tensor], training: bool) -> list[Tensor]:
        shaped = [
            x if None in port.shape[1:] else tf.reshape(x, [-1, *port.shape[1:]])
            for x, port in zip(inputs, self.model.inputs, strict=True)
        ]
        return list(keras.tree.flatten(self.model(shaped if len(shaped) > 1 else shaped[0], training=training)))

    def member_outputs(self, inputs: list[Tensor]) -> Tensor:
        """Return each ensemble member's predictions, in the shape (rows, members, units)."""
        return self._members(inputs if len(inputs) > 1 else inputs[0], training=True)

    def loss_function(self, recipe: Recipe) -> RowLosses:
        """Gives each row's loss over all the outputs, without penalties."""
        if isinstance(self.targets[0], Forecast):
            return pinball_losses
        loss = losses.make_loss(recipe.loss, recipe.function_table)
        weights = recipe.loss_weights or [1.0] * len(self.targets)
        if len(weights) != len(self.targets):
            raise PgKerasError(
                INVALID_PARAMETER, f"loss_weights has {len(weights)} values for {len(self.targets)} outputs"
            )
        if 1 in self.units and "categorical" in recipe.loss.name.lower():
            message = f'the loss "{recipe.loss.name}" needs an output for each class, but the output layer has 1 unit'
            raise PgKerasError(INVALID_PARAMETER, message, hint="For one sigmoid unit, use binary_crossentropy.")

        def row_losses(truths: Sequence[Tensor], outputs: Sequence[Tensor], real_rows: Tensor) -> Tensor:
            total = 0.0
            for units, weight, truth, output in zip(self.units, weights, truths, outputs, strict=True):
                if tf.as_dtype(truth.dtype).is_integer:
                    truth = tf.maximum(truth, 0)
                    as_number = units == 1 or losses.takes_class_numbers(recipe.loss)
                    truth = tf.cast(truth[:, None], tf.float32) if as_number else tf.one_hot(truth, units)
                of_output = loss(truth, output)
                correction = losses.mean_correction(recipe.loss, truth, output, real_rows)
                total += weight * (of_output if correction is None else of_output * correction)
            return total

        return row_losses

    def penalty(self) -> Tensor:
        return tf.add_n([tf.constant(0.0), *(tf.cast(tf.reduce_sum(each), tf.float32) for each in self.model.losses)])

    def scored_penalty(self) -> Tensor:
        """Return the penalty that a reported loss includes, as in Keras. The default network reports none."""
        return 0.0 if self.ensemble else self.penalty()

    def predict(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        self.ids.require_known(inputs)
        batches = [self._forward(self._padded(batch)) for batch in self._batches(inputs)]
        return [output[: len(inputs[0])] for output in _joined(batches)]

    def score(self, recipe: Recipe, inputs: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each row's loss, penalties included, and then the outputs."""
        self.ids.require_known(inputs)
        key = repr((recipe.loss, recipe.loss_weights, custom.find(recipe.function_table, recipe.loss.name)))
        if key not in self._scorers:
            self._scorers[key] = self._scorer(recipe)
        scorer = self._scorers[key]
        scores = _joined([scorer(*pair) for pair in zip(self._batches(inputs), self._batches(truths), strict=True)])
        if odd := len(inputs[0]) % self._vector_rows:  # Only outputs are redone, since padding changes a loss.
            _, *outputs = scorer(*(self._padded([array[-odd:] for array in arrays]) for arrays in (inputs, truths)))
            for output, redone in zip(scores[1:], outputs, strict=True):
                output[-odd:] = redone.numpy()[:odd]
        return scores

    def input_specs(self, *leading: int | None) -> list[tf.TensorSpec]:
        return [tf.TensorSpec([*leading, *shape], tf.float32) for shape in self.input_shapes]

    def truth_specs(self, *leading: int | None) -> list[tf.TensorSpec]:
        return [
            tf.TensorSpec(leading, tf.int32)
            if target_codec(each).HOLDS_CLASS_NUMBERS
            else tf.TensorSpec([*leading, each.width], tf.float32)
            for each in self.targets
        ]

    @functools.cached_property
    def _forward(self) -> Callable[..., Any]:
        return traced(lambda inputs: self.call(inputs, training=False), [self.input_specs(None)])

    def _scorer(self, recipe: Recipe) -> Callable[..., Any]:
        row_losses = self.loss_function(recipe)

        def score(inputs: Sequence[Tensor], truths: Sequence[Tensor]) -> list[Tensor]:
            outputs = self.call(inputs, training=False)
            return [row_losses(truths, outputs, tf.shape(outputs[0])[0]) + self.scored_penalty(), *outputs]

        return traced(score, [self.input_specs(None), self.truth_specs(None)])

    def _batches(self, arrays: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
        for start in range(0, len(arrays[0]), self._batch_rows):
            yield [array[start : start + self._batch_rows] for array in arrays]

    def _padded(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        missing = -len(arrays[0]) % self._vector_rows
        return [np.concatenate([array, array[-1:].repeat(missing, axis=0)]) if missing else array for array in arrays]


def _joined(batches: Sequence[Sequence[Tensor]]) -> list[np.ndarray]:
    return [np.concatenate([output.numpy() for output in outputs]) for outputs in zip(*batches, strict=True)]


def traced(function: Callable[..., Any], signature: list[Any], xla: bool = False) -> Callable[..., Any]:
    """Compile a function without AutoGraph, which is slow, writes temporary files and is not needed here."""
    compiled: Callable[..., Any] = tf.function(function, input_signature=signature, autograph=False, jit_compile=xla)
    return compiled
