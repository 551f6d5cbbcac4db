"""Updating many small variables as one.

An optimizer takes some forty operations for each variable. Tracing and compiling those takes longer than a small
table's training does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import keras
import tensorflow as tf

from pgkeras.protocol import PART_BYTES
from pgkeras.worker import keras_private
from pgkeras.worker.model.network import Tensor
from pgkeras.worker.model.variables import FlatVariables, Segment, set_value, value_of

_SMALL_VALUES = 32 * 1024
"""A larger variable would lose more by being copied in each step."""
_MOST_JOINED = PART_BYTES // (4 * _SMALL_VALUES)


class FusedOptimizer:
    """A built Keras optimizer, which sees the model's small variables joined if that changes no result."""

    def __init__(self, optimizer: keras.Optimizer, model: keras.Model) -> None:
        self.optimizer = optimizer
        self._trainable = model.trainable_variables
        self._small = _joinable(model)[:_MOST_JOINED] if _is_elementwise(optimizer) else []
        self._sizes = [math.prod(variable.shape) for variable in self._small]
        self._joined = keras.Variable(tf.zeros([sum(self._sizes)]), name="joined")
        self._flat = FlatVariables(self._small)
        self._segments = {id(variable): Segment.whole(variable) for variable in self._trainable}
        """This says where the optimizer finds each of the model's variables."""
        start = 0
        for variable, size in zip(self._small, self._sizes, strict=True):
            self._segments[id(variable)] = Segment(self._joined, start, start + size)
            start += size
        self._variables = list({id(each.variable): each.variable for each in self._segments.values()}.values())
        """These are the variables that the optimizer updates."""
        optimizer.build(self._variables)

    @property
    def slots(self) -> list[Segment]:
        """Return the slots in the order that they have if nothing is joined, which is how they are stored."""
        if not self._small:
            return [*map(Segment.whole, keras_private.slots(self.optimizer))]
        averages = keras_private.moving_averages(self.optimizer)
        first, second = map(self._by_variable, keras_private.moments(self.optimizer))
        moments = [segment for pair in zip(first, second, strict=True) for segment in pair]
        return [*self._by_variable(averages), *moments] if averages else moments

    def apply(self, gradients: Sequence[Tensor | None]) -> None:
        of_variable = dict(zip(map(id, self._trainable), gradients, strict=True))
        of_small = [of_variable[id(variable)] for variable in self._small]
        if self._small:
            pairs = zip(self._small, of_small, strict=True)
            filled = [tf.zeros(variable.shape) if gradient is None else gradient for variable, gradient in pairs]
            of_variable[id(self._joined)] = _concatenated(filled)
            set_value(self._joined, _concatenated([*map(value_of, self._small)]))
        self.optimizer.apply([of_variable[id(variable)] for variable in self._variables], self._variables)
        pieces = tf.split(value_of(self._joined), self._sizes) if self._small else []
        for variable, gradient, piece in zip(self._small, of_small, pieces, strict=True):
            if gradient is not None:  # Keras leaves a variable alone if the loss does not depend on it.
                set_value(variable, tf.reshape(piece, variable.shape))

    def exchange(self, slots: Sequence[keras.Variable]) -> None:
        """Swap the model's weights with one kind of the optimizer's slots. A large variable is not copied."""
        for variable, slot in zip(self._variables, slots, strict=True):
            held = value_of(slot)
            if variable is self._joined:
                set_value(slot, tf.constant(self._flat.read(0)))
                self._flat.write(0, memoryview(held))
            else:
                set_value(slot, value_of(variable))
                set_value(variable, held)

    def _by_variable(self, slots: Sequence[keras.Variable]) -> list[Segment]:
        """Given a slot for each variable that the optimizer updates, return one for each of the model's."""
        slot_of = dict(zip(map(id, self._variables), slots, strict=True))
        return [each._replace(variable=slot_of[id(each.variable)]) for each in self._segments.values()]


def _is_elementwise(optimizer: keras.Optimizer) -> bool:
    """Return whether this is plain Adam, in which a weight's update ignores the variable that holds it."""
    is_adam = type(optimizer) in (keras.optimizers.Adam, keras.optimizers.AdamW)
    return is_adam and not (optimizer.amsgrad or optimizer.clipnorm or optimizer.gradient_accumulation_steps)


def _joinable(model: keras.Model) -> list[keras.Variable]:
    """Return the small variables. An embedding is not among them, since Adam treats a sparse gradient differently."""
    layers = keras_private.nested_layers(model)
    sparse = {id(each) for layer in layers if isinstance(layer, keras.layers.Embedding) for each in layer.weights}
    return [
        variable
        for variable in model.trainable_variables
        if math.prod(variable.shape) <= _SMALL_VALUES
        and variable.dtype == "float32"
        and variable.constraint is None
        and id(variable) not in sparse
    ]


def _concatenated(tensors: Sequence[Tensor]) -> Tensor:
    return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)
