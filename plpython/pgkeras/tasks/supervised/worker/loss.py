"""The recipe's Keras loss, summed over a network's outputs."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.worker import RowLosses, Tensor
from pgkeras.worker.model import losses


def row_losses(recipe: Recipe, each_units: Sequence[int]) -> RowLosses:
    loss = losses.make_loss(recipe.loss, recipe.function_table)
    weights = recipe.loss_weights or [1.0] * len(each_units)
    if len(weights) != len(each_units):
        raise PgKerasError(INVALID_PARAMETER, f"loss_weights has {len(weights)} values for {len(each_units)} outputs")
    if 1 in each_units and "categorical" in recipe.loss.name.lower():
        message = f'the loss "{recipe.loss.name}" needs an output for each class, but the output layer has 1 unit'
        raise PgKerasError(INVALID_PARAMETER, message, hint="For one sigmoid unit, use binary_crossentropy.")

    def summed(truths: Sequence[Tensor], outputs: Sequence[Tensor], real_rows: Tensor) -> Tensor:
        total = 0.0
        for units, weight, truth, output in zip(each_units, weights, truths, outputs, strict=True):
            if tf.as_dtype(truth.dtype).is_integer:
                truth = tf.maximum(truth, 0)
                as_number = units == 1 or losses.takes_class_numbers(recipe.loss)
                truth = tf.cast(truth[:, None], tf.float32) if as_number else tf.one_hot(truth, units)
            of_output = loss(truth, output)
            correction = losses.mean_correction(recipe.loss, truth, output, real_rows)
            total += weight * (of_output if correction is None else of_output * correction)
        return total

    return summed
