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
from pgkeras.networks import ensemble
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network import topology
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.worker import RowLosses, task_of
from pgkeras.worker import custom
from pgkeras.worker.model import answers, building, folding, steps
from pgkeras.worker.model.id_checks import IdChecks
from pgkeras.worker.model.variables import FlatVariables

Tensor = Any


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
        self._task = task_of(encoding)
        answers.check_outputs(self.targets, [tuple(output.shape[1:]) for output in self.model.outputs])
        shapes = [output.shape[1:] for output in self.model.outputs]
        self.units = [
            math.prod(each.row_shape if each.follows else shape)
            for each, shape in zip(self.targets, shapes, strict=True)
        ]
        """This is the width of each output, once a row of it is flat."""
        follows = self.targets[0].follows
        self.example_units = [shapes[0][-1]] if follows else self.units
        self._has_axes = any(len(shape) > 1 for shape in shapes)
        self._labelled_input = [each[0].name for each in encoding.input_features].index(follows) if follows else None
        self._ragged_inputs = encoding.ragged_inputs
        self.activations = [output.activation for output in topology.outputs(architecture)]
        self.input_shapes = encoding.input_shapes
        self.ids = IdChecks(architecture, encoding)
        self._scorers: dict[str, Callable[..., Any]] = {}
        widest = max(encoding.width * (1 if self.is_dense else 32), math.isqrt(self.weights.size))
        if sizes := self.ensemble:
            folding.fold_scales_into_kernels(self.model)
            self._members = keras.Model(self.model.input, self.model.get_layer(ensemble.MEMBERS_LAYER).output)
            widest = sizes.widest
        most_rows = max(1, _ACTIVATION_VALUES // widest)
        self._vector_rows = _VECTOR_ROWS if self.is_dense and most_rows >= _VECTOR_ROWS else 1
        self._batch_rows = most_rows - most_rows % self._vector_rows

    def call(self, inputs: Sequence[Tensor], training: bool) -> list[Tensor]:
        shaped = [_shaped_for(port, x) for x, port in zip(inputs, self.model.inputs, strict=True)]
        return list(keras.tree.flatten(self.model(shaped if len(shaped) > 1 else shaped[0], training=training)))

    def flattened(self, outputs: list[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
        """Return the outputs of `call` with each row flat, which is how they leave TensorFlow."""
        if self._labelled_input is not None:
            outputs = [steps.marked(outputs[0], inputs[self._labelled_input])]
        return [tf.reshape(each, [tf.shape(each)[0], -1]) for each in outputs] if self._has_axes else outputs

    def member_outputs(self, inputs: list[Tensor]) -> Tensor:
        """Return each ensemble member's predictions, in the shape (rows, members, units)."""
        return self._members(inputs if len(inputs) > 1 else inputs[0], training=True)

    def set_output_bias(self, values: Sequence[float]) -> None:
        """Set the bias of the last layer, which is each member's own in an ensemble."""
        bias = (self.model.get_layer(ensemble.MEMBERS_LAYER) if self.ensemble else self.model.layers[-1]).bias
        bias.assign(np.broadcast_to(np.array(values, np.float32), bias.shape))

    def loss_function(self, recipe: Recipe) -> RowLosses:
        row_losses = self._task.loss_function(recipe, self.example_units)
        if self._labelled_input is not None:
            return steps.summed_over_steps(row_losses)

        def of_shaped(truths: Sequence[Tensor], outputs: Sequence[Tensor], real_rows: Tensor) -> Tensor:
            shaped = [tf.reshape(truth, [-1, *each.shape[1:]]) for truth, each in zip(truths, outputs, strict=True)]
            return row_losses(shaped, outputs, real_rows)

        return of_shaped if self._has_axes else row_losses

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
        if rest := len(inputs[0]) % self._vector_rows:  # Only outputs are redone, since padding changes a loss.
            _, *outputs = scorer(*(self._padded([array[-rest:] for array in arrays]) for arrays in (inputs, truths)))
            for output, redone in zip(scores[1:], outputs, strict=True):
                output[-rest:] = redone.numpy()[:rest]
        return scores

    def input_specs(self, *leading: int | None) -> list[tf.TensorSpec]:
        """Return the inputs' specs. Where the number of rows is free, so is the number of a sequence's steps."""
        free = self._ragged_inputs if None in leading else []
        return [
            tf.TensorSpec([*leading, None if number in free else first, *others], tf.float32)
            for number, (first, *others) in enumerate(self.input_shapes)
        ]

    def truth_specs(self, *leading: int | None) -> list[tf.TensorSpec]:
        if self._labelled_input is not None:
            return [tf.TensorSpec(self.input_specs(*leading)[self._labelled_input].shape[: len(leading) + 1])]
        return [
            tf.TensorSpec(leading, tf.int32)
            if target_codec(each).HOLDS_CLASS_NUMBERS
            else tf.TensorSpec([*leading, each.width], tf.float32)
            for each in self.targets
        ]

    @functools.cached_property
    def _forward(self) -> Callable[..., Any]:
        return traced(
            lambda inputs: self.flattened(self.call(inputs, training=False), inputs), [self.input_specs(None)]
        )

    def _scorer(self, recipe: Recipe) -> Callable[..., Any]:
        row_losses = self.loss_function(recipe)

        def score(inputs: Sequence[Tensor], truths: Sequence[Tensor]) -> list[Tensor]:
            outputs = self.call(inputs, training=False)
            losses = row_losses(truths, outputs, tf.shape(outputs[0])[0]) + self.scored_penalty()
            return [losses, *self.flattened(outputs, inputs)]

        return traced(score, [self.input_specs(None), self.truth_specs(None)])

    def _batches(self, arrays: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
        for start in range(0, len(arrays[0]), self._batch_rows):
            yield [array[start : start + self._batch_rows] for array in arrays]

    def _padded(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        missing = -len(arrays[0]) % self._vector_rows
        return [np.concatenate([array, array[-1:].repeat(missing, axis=0)]) if missing else array for array in arrays]


def _shaped_for(port: Tensor, given: Tensor) -> Tensor:
    if None not in port.shape[1:]:
        return tf.reshape(given, [-1, *port.shape[1:]])
    return given[..., None] if len(given.shape) < len(port.shape) else given


def _joined(batches: Sequence[Sequence[Tensor]]) -> list[np.ndarray]:
    return [np.concatenate([output.numpy() for output in outputs]) for outputs in zip(*batches, strict=True)]


def traced(function: Callable[..., Any], signature: list[Any], xla: bool = False) -> Callable[..., Any]:
    """Compile a function without AutoGraph, which is slow, writes temporary files and is not needed here."""
    compiled: Callable[..., Any] = tf.function(function, input_signature=signature, autograph=False, jit_compile=xla)
    return compiled
