"""The compiled training loop: one call runs a whole chunk of batches."""

from __future__ import annotations

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from pgkeras.spec.calls import Call
from pgkeras.spec.messages.training import ALONE, RoundPlan, Span
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.model import compiling
from pgkeras.worker.model.network import Network, Tensor, traced
from pgkeras.worker.model.sharing import shareable_zeros, shared_tensor
from pgkeras.worker.train import momentum
from pgkeras.worker.train.fusing import FusedOptimizer
from pgkeras.worker.train.optimizer_state import OptimizerState

_CHUNK_VALUES = 4 * 1024**2
_MAX_CHUNK_STEPS = 512
_MAX_XLA_WEIGHT_BYTES = 64 * 1024**2
_AVERAGED_PARTS = 4
"""An ensemble's moving average reaches back over at most one in so many of its steps."""

_Outputs = list[tf.TensorArray]


class TrainingLoop:
    """A loop with one shape, so that it compiles once: a short chunk runs fewer steps, and a short batch is masked."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        optimizer: Call,
        batch_size: int,
        is_brief: bool = False,
        round_plan: RoundPlan = ALONE,
    ) -> None:
        self.network = network
        self.batch_size = batch_size
        row_values = sum(map(math.prod, network.input_shapes)) + sum(network.units)
        self.steps = min(_MAX_CHUNK_STEPS, max(1, _CHUNK_VALUES // (batch_size * row_values)))
        self._trainable = network.model.trainable_variables
        self._row_losses = network.loss_function(recipe)
        self.optimizer = compiling.make_optimizer(optimizer, round_plan.shards)
        self._round_plan = round_plan
        momentum.adapt_optimizer(self.optimizer, round_plan)
        self._ema_momentum = self.optimizer.ema_momentum
        self._weight_decay = self.optimizer.weight_decay
        self._adapts_decay = bool(self._weight_decay and optimizer.arguments.get(compiling.ADAPTIVE_DECAY))
        self._fused = FusedOptimizer(self.optimizer, network.model)
        self.state = OptimizerState(self._fused, self._trainable)
        self.optimizer_state = self.state.flat
        self._generators = [each for each in network.model.variables if each.name == "seed_generator_state"]
        self._chunks: list[list[np.ndarray]] = []
        leading = (self.steps, batch_size)
        self._signature = [
            network.input_specs(*leading),
            network.truth_specs(*leading),
            tf.TensorSpec(leading, tf.float32),
        ]
        # XLA is several times faster on small dense layers, but slower on convolutions, and it copies what it updates.
        xla = network.is_dense and network.weights.size <= _MAX_XLA_WEIGHT_BYTES and not is_brief
        xla &= recipe.function_table is None  # A custom loss may use operations that XLA lacks.
        self._run = traced(self._chunk, [*self._signature, tf.TensorSpec([], tf.int32)], xla)

    @property
    def iterations(self) -> int:
        return self.state.iterations

    @property
    def trained_spans(self) -> list[Span]:
        positions = self.state.positions
        return [
            *(Span("weights", *span) for span in self.network.weights.spans_of(positions)),
            *(Span("optimizer", *span) for span in self.optimizer_state.spans_of(positions)),
        ]

    def reset(self, seed: int, iterations: int | None) -> None:
        """Prepare for a pass. With no `iterations` the optimizer is new; otherwise its state is written separately."""
        for number, generator in enumerate(self._generators):
            generator.assign(np.array([(seed + 7919 * number) % 2**31, 0], generator.dtype))
        self.state.reset(iterations)

    def empty_chunk(self) -> list[np.ndarray]:
        """Allocate arrays for a chunk's inputs, truths and row weights."""
        rows = self.steps * self.batch_size
        specs = keras.tree.flatten(self._signature)
        return [shareable_zeros((rows, *spec.shape[2:]), spec.dtype.as_numpy_dtype) for spec in specs]

    def two_chunks(self) -> list[list[np.ndarray]]:
        """Return the same two chunks for every pass, since touching new memory takes longer than a short pass."""
        self._chunks = self._chunks or [self.empty_chunk(), self.empty_chunk()]
        return self._chunks

    def free_chunks(self) -> None:
        self._chunks = []

    def run(self, chunk: Sequence[np.ndarray], rows: int) -> tuple[float, list[np.ndarray]]:
        """Train on the chunk's first rows. Return the sum of their losses, and their outputs."""
        batched = [shared_tensor(array.reshape(self.steps, self.batch_size, *array.shape[1:])) for array in chunk]
        inputs = len(self._signature[0])
        loss, outputs = self._run(batched[:inputs], batched[inputs:-1], batched[-1], np.int32(rows))
        return float(loss), [output.numpy().reshape(-1, output.shape[-1])[:rows] for output in outputs]

    def _chunk(
        self, inputs: list[Tensor], truths: list[Tensor], weights: Tensor, rows: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Train on a chunk. Each argument but `rows` has the shape (steps, batch_size, ...)."""

        def rows_remain(number: Tensor, *_: object) -> Tensor:
            return number * self.batch_size < rows

        def step(number: Tensor, loss_sum: Tensor, seen: _Outputs) -> tuple[Tensor, Tensor, _Outputs]:
            real_rows = tf.minimum(rows - number * self.batch_size, self.batch_size)
            batch_loss, outputs = self._train_batch(
                [each[number] for each in inputs], [each[number] for each in truths], weights[number], real_rows
            )
            seen = [array.write(number, tf.cast(each, tf.float32)) for array, each in zip(seen, outputs, strict=True)]
            return number + 1, loss_sum + batch_loss, seen

        seen = [
            tf.TensorArray(tf.float32, self.steps, element_shape=[self.batch_size, units])
            for units in self.network.units
        ]
        _, loss_sum, seen = tf.while_loop(rows_remain, step, (0, 0.0, seen), parallel_iterations=1)
        return loss_sum, [array.stack() for array in seen]

    def _train_batch(
        self, inputs: list[Tensor], truths: list[Tensor], weights: Tensor, real_rows: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Take one step of the optimizer.

        Return the sum of the rows' losses, and the outputs, both from before the step.
        """
        size = tf.cast(real_rows, tf.float32)
        with tf.GradientTape() as tape, momentum.adapted_batch_norm(self.network.model, self._round_plan):
            outputs, losses = self._forward(inputs, truths, real_rows)
            loss_sum = tf.reduce_sum(losses * weights)
            loss = loss_sum / size + self.network.penalty()
            scaled_loss = self.optimizer.scale_loss(loss)
        if self._adapts_decay:
            unexplained = tf.math.divide_no_nan(loss_sum, self._constant_loss(truths, outputs, weights, real_rows))
            self.optimizer.weight_decay = self._weight_decay * tf.clip_by_value(unexplained, 0, 1)
        if self._trainable:
            self._apply(tape.gradient(scaled_loss, self._trainable))
        if self.network.ensemble:  # The reported loss is that of the members' mean, as in evaluation.
            return tf.reduce_sum(self._row_losses(truths, outputs, real_rows) * weights), outputs
        return loss * size, outputs

    def _constant_loss(self, truths: list[Tensor], outputs: list[Tensor], weights: Tensor, real_rows: Tensor) -> Tensor:
        """Return the sum of the rows' losses if each row got the batch's mean output.

        The share of this that remains measures the noise. It needs no state, so a resumed fit gives the same bits.
        """
        means = [tf.broadcast_to(tf.reduce_mean(output, axis=0), output.shape) for output in outputs]
        return tf.reduce_sum(self._row_losses(truths, means, real_rows) * weights)

    def _forward(self, inputs: list[Tensor], truths: list[Tensor], real_rows: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the outputs and each row's loss. Each ensemble member has its own loss, so that they stay diverse."""
        if self.network.ensemble is None:
            outputs = self.network.call(inputs, training=True)
            return self.network.flattened(outputs, inputs), self._row_losses(truths, outputs, real_rows)
        members = self.network.member_outputs(inputs)
        rows, count, units = members.shape
        each_truth = tf.repeat(truths[0], count, axis=0)
        losses = self._row_losses([each_truth], [tf.reshape(members, [rows * count, units])], real_rows * count)
        return [tf.reduce_mean(members, axis=1)], tf.reduce_mean(tf.reshape(losses, [rows, count]), axis=1)

    def _apply(self, gradients: list[Tensor | None]) -> None:
        if self.optimizer.loss_scale_factor:  # Keras cannot unscale an embedding's sparse gradient.
            gradients = [None if each is None else tf.convert_to_tensor(each) for each in gradients]
        if self.network.ensemble:  # A short fit's average would otherwise be mostly its initial weights.
            steps = tf.cast(self.optimizer.iterations, tf.float32)
            self.optimizer.ema_momentum = tf.minimum(self._ema_momentum, steps / (steps + _AVERAGED_PARTS))
        self._fused.apply(gradients)
