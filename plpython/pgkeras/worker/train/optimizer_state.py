"""What an optimizer carries from one training pass to the next."""

from __future__ import annotations

from collections.abc import Sequence

import keras
import tensorflow as tf

from pgkeras.worker import keras_private
from pgkeras.worker.model.variables import FlatVariables, Segment, set_value, value_of
from pgkeras.worker.train.fusing import FusedOptimizer


class OptimizerState:
    """An optimizer's slots. With `use_ema`, the weights and their moving averages change places between passes.

    So the network holds the averages whenever it is scored, averaged with other shards or stored, and the weights that
    training goes on from travel with the slots.
    """

    def __init__(self, fused: FusedOptimizer, trainable: Sequence[keras.Variable]) -> None:
        optimizer, segments = fused.optimizer, fused.slots
        self._fused = fused
        self._trainable = trainable
        self._counter = keras_private.batch_counter(optimizer)
        self._averages = keras_private.moving_averages(optimizer)
        self._copies = keras_private.slots_copied_from_weights(optimizer)
        self._slots = keras_private.slots(optimizer)
        if self._averages:
            # This flag is stored with the slots, so that those of 0.1.0, which never swapped, do not fit.
            self._swapped = keras.Variable(0.0, trainable=False)
            self._slots.append(self._swapped)
            segments.append(Segment.whole(self._swapped))
        self._first_values = [tf.reshape(slot.value, [-1])[0] for slot in self._slots]
        self._is_new = True
        self.flat = FlatVariables(segments)

    @property
    def iterations(self) -> int:
        return int(value_of(self._counter))

    @property
    def positions(self) -> list[keras.Variable]:
        """Return the variables that hold the weights which training goes on from, between passes."""
        return [*(self._averages or self._trainable), *self._copies]

    def reset(self, iterations: int | None) -> None:
        """Reset the optimizer. With no `iterations` it is new, and otherwise its slots are written separately."""
        set_value(self._counter, tf.constant(iterations or 0, self._counter.dtype))
        self._is_new = iterations is None
        if self._is_new:
            for slot, value in zip(self._slots, self._first_values, strict=True):
                slot.assign(tf.fill(slot.shape, value))

    def before_steps(self) -> None:
        """Get ready to train. Call this once the weights and the slots have arrived, which is after `reset`."""
        if self._is_new and self._copies:
            for copy, variable in zip(self._copies, self._trainable, strict=True):
                copy.assign(variable.value)
        if self._averages and value_of(self._swapped).numpy():
            self._swap(swapped=False)

    def after_steps(self) -> None:
        if self._averages:
            self._swap(swapped=True)

    def _swap(self, swapped: bool) -> None:
        self._fused.exchange(self._averages)
        set_value(self._swapped, tf.constant(float(swapped)))
