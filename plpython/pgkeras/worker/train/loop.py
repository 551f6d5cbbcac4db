"""The compiled training loop: one call runs a whole chunk of batches."""

from __future__ import annotations

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.spec.calls import Call
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.model import compiling
from pgkeras.worker.model.network import Network, Tensor, traced
from pgkeras.worker.model.sharing import shareable_zeros, shared_tensor
from pgkeras.worker.model.variables import FlatVariables

_CHUNK_VALUES = 4 * 1024**2
_MAX_CHUNK_STEPS = 512
_MAX_XLA_WEIGHT_BYTES = 64 * 1024**2


class TrainingLoop:
    """Every call has one shape, so it compiles once: a short chunk runs fewer steps, and a short batch is masked."""

    def __init__(self, network: Network, recipe: Recipe, optimizer: Call, batch_size: int) -> None:
        self.network = network
        self.batch_size = batch_size
        row_values = sum(map(math.prod, network.input_shapes)) + sum(network.units)
        self.steps = min(_MAX_CHUNK_STEPS, max(1, _CHUNK_VALUES // (batch_size * row_values)))
        self._trainable = network.model.trainable_variables
        if not self._trainable:
            raise PgKerasError(INVALID_PARAMETER, "the architecture has no trainable weights")
        self._row_losses = network.loss_function(recipe)
        self.optimizer = compiling.make_optimizer(optimizer)
        self.optimizer.build(self._trainable)
        counters = (self.optimizer._iterations, self.optimizer._learning_rate)
        self._slots = [each for each in self.optimizer.variables if not any(each is counter for counter in counters)]
        self._slot_starts = [tf.reshape(slot.value, [-1])[0] for slot in self._slots]
        self.optimizer_state = FlatVariables(self._slots)
        self._generators = [each for each in network.model.variables if each.name == "seed_generator_state"]
        leading = (self.steps, batch_size)
        self._signature = [
            network.input_specs(*leading),
            network.truth_specs(*leading),
            tf.TensorSpec(leading, tf.float32),
        ]
        # XLA is several times faster on small dense layers, but slower on convolutions, and it copies what it updates.
        xla = network.is_dense and network.weights.size <= _MAX_XLA_WEIGHT_BYTES
        xla &= recipe.function_table is None  # A custom loss may use operations that XLA lacks.
        self._run = traced(self._chunk, [*self._signature, tf.TensorSpec([], tf.int32)], xla)

    @property
    def iterations(self) -> int:
        return int(self.optimizer._iterations.numpy())

    def reset(self, seed: int, iterations: int | None) -> None:
        """Ready for a pass. With no `iterations` the optimizer is new; otherwise its state is put separately."""
        for number, generator in enumerate(self._generators):
            generator.assign(np.array([(seed + 7919 * number) % 2**31, 0], generator.dtype))
        self.optimizer._iterations.assign(iterations or 0)
        if iterations is None:
            for slot, start in zip(self._slots, self._slot_starts, strict=True):
                slot.assign(tf.fill(slot.shape, start))

    def empty_chunk(self) -> list[np.ndarray]:
        """Room for the inputs, the truths and the row weights, one row after another."""
        rows = self.steps * self.batch_size
        specs = keras.tree.flatten(self._signature)
        return [shareable_zeros((rows, *spec.shape[2:]), spec.dtype.as_numpy_dtype) for spec in specs]

    def run(self, chunk: Sequence[np.ndarray], rows: int) -> tuple[float, list[np.ndarray]]:
        """Train on the chunk's first rows. Returns the sum of their losses, and their outputs."""
        batched = [shared_tensor(array.reshape(self.steps, self.batch_size, *array.shape[1:])) for array in chunk]
        inputs = len(self._signature[0])
        loss, outputs = self._run(batched[:inputs], batched[inputs:-1], batched[-1], np.int32(rows))
        return float(loss), [output.numpy().reshape(-1, output.shape[-1])[:rows] for output in outputs]

    def _chunk(
        self, inputs: list[Tensor], truths: list[Tensor], weights: Tensor, rows: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        def step(
            number: Tensor, total: Tensor, seen: list[tf.TensorArray]
        ) -> tuple[Tensor, Tensor, list[tf.TensorArray]]:
            size = tf.cast(tf.minimum(rows - number * self.batch_size, self.batch_size), tf.float32)
            with tf.GradientTape() as tape:
                outputs = self.network.call([each[number] for each in inputs], training=True)
                losses = self._row_losses([each[number] for each in truths], outputs)
                loss = tf.reduce_sum(losses * weights[number]) / size + self.network.penalty()
            self.optimizer.apply(tape.gradient(loss, self._trainable), self._trainable)
            seen = [array.write(number, tf.cast(each, tf.float32)) for array, each in zip(seen, outputs, strict=True)]
            return number + 1, total + loss * size, seen

        seen = [tf.TensorArray(tf.float32, self.steps, element_shape=[self.batch_size, n]) for n in self.network.units]
        _, total, seen = tf.while_loop(
            lambda number, *_: number * self.batch_size < rows, step, (0, 0.0, seen), parallel_iterations=1
        )
        return total, [array.stack() for array in seen]
