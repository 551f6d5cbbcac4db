"""The loss and the outputs of a network that gives a label for each step."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from pgkeras.columns.spec import PADDING
from pgkeras.tasks.worker import RowLosses, Tensor
from pgkeras.worker import keras_private


def summed_over_steps(step_losses: RowLosses) -> RowLosses:
    """Scale the steps' losses so that a batch's mean is, as in Keras, the mean over its labelled and unmasked steps."""

    def row_losses(truths: Sequence[Tensor], outputs: Sequence[Tensor], real_rows: Tensor) -> Tensor:
        (truth,), (output,) = truths, outputs
        counts = tf.cast(_unless_masked(truth >= 0, output), tf.float32)
        classes = tf.cast(tf.reshape(truth, [-1]), tf.int32)
        losses = step_losses([classes], [tf.reshape(output, [-1, output.shape[-1]])], real_rows * tf.shape(truth)[1])
        sums = tf.reduce_sum(tf.reshape(losses, tf.shape(truth)) * counts, axis=1)
        return sums * tf.math.divide_no_nan(tf.cast(real_rows, tf.float32), tf.reduce_sum(counts[:real_rows]))

    return row_losses


def marked(output: Tensor, steps: Tensor) -> Tensor:
    """Return the output with PADDING wherever its input `steps` has it, or a layer masks it."""
    is_real = tf.reduce_any(steps != PADDING, axis=list(range(2, len(steps.shape))))
    return tf.where(_unless_masked(is_real, output)[:, :, None], output, PADDING)


def _unless_masked(flags: Tensor, output: Tensor) -> Tensor:
    mask = keras_private.mask_of(output)
    return flags if mask is None or len(mask.shape) != 2 else flags & mask
