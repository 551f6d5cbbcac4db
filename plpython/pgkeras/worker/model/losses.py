"""Losses from their parsed names, as functions that give one value for each row."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from pgkeras.errors import FEATURE_NOT_SUPPORTED, INVALID_PARAMETER, PgKerasError
from pgkeras.spec import row_formulas
from pgkeras.spec.calls import Call, plain_name
from pgkeras.worker import custom, keras_private
from pgkeras.worker.model import choices

Tensor = Any
LossFunction = Callable[[Tensor, Tensor], Tensor]

_UNSUITABLE = {
    "ctc": "It needs a sequence of labels for each row, and a target is one label or one number.",
    "circle": "It compares the rows of a batch with each other, so a row has no loss of its own.",
}
_GENERALIZED_CROSS_ENTROPY = "categoricalgeneralizedcrossentropy"


def make_loss(call: Call, function_table: str | None = None) -> LossFunction:
    """Return a function of (y_true, y_pred) that gives one loss for each row."""
    found = custom.find(function_table, call.name) or _find(call)
    choices.check_keywords(call, "loss", choices.keywords(found) - {"reduction", "dtype"})
    arguments = _checked_arguments(call, found)
    if inspect.isclass(found):
        loss = choices.create(found, {**arguments, "reduction": None}, call, "loss")
    else:
        loss = keras_private.unreduced_loss(found, arguments)

    def per_row(y_true: Tensor, y_pred: Tensor) -> Tensor:
        losses = loss(y_true, y_pred)
        if len(losses.shape) == 0:  # Dice and Tversky pool the batch, so every row gets the batch's loss.
            return keras.ops.broadcast_to(losses, keras.ops.shape(y_pred)[:1])
        extra_axes = tuple(range(1, len(losses.shape)))
        return keras.ops.mean(losses, axis=extra_axes) if extra_axes else losses

    return per_row


def takes_class_numbers(call: Call) -> bool:
    """Return whether a loss wants each row's class as a number rather than one-hot."""
    name = plain_name(call.name)
    return name.startswith("sparse") or name == _GENERALIZED_CROSS_ENTROPY


def mean_correction(call: Call, truth: Tensor, output: Tensor, real_rows: Tensor) -> Tensor | None:
    """Return the factor for a batch's mean loss, from which Keras leaves out rows that are masked or of `ignore_class`.

    This factor does the same to a mean over the batch's real rows. It is None where every row counts.
    """
    conditions = []
    if (mask := keras_private.mask_of(output)) is not None and len(mask.shape) == 1:
        conditions.append(mask)
    if (ignored_class := call.arguments.get("ignore_class")) is not None:
        conditions.append(tf.not_equal(truth[:, 0], float(ignored_class)))
    if not conditions:
        return None
    counts = tf.range(tf.shape(output)[0]) < real_rows
    for condition in conditions:
        counts &= condition
    return tf.math.divide_no_nan(tf.cast(real_rows, tf.float32), tf.reduce_sum(tf.cast(counts, tf.float32)))


def _find(call: Call) -> Any:
    name = plain_name(call.name)
    if name in _UNSUITABLE:
        raise PgKerasError(FEATURE_NOT_SUPPORTED, f'loss "{call.name}" is not supported', _UNSUITABLE[name])
    if name == _GENERALIZED_CROSS_ENTROPY:
        return _generalized_cross_entropy
    if name == "poissondeviance":
        return partial(row_formulas.poisson_deviance, keras.ops)
    if name == "quantile":
        return partial(row_formulas.quantile, keras.ops)
    if "quantile" in name or "pinball" in name or "tilted" in name:
        hint = "Write quantile(q=0.9) to predict the value that 90% of the targets lie below."
        raise PgKerasError(INVALID_PARAMETER, f'unknown loss "{call.name}"', hint=hint)
    return choices.resolve(call.name, keras.losses, "loss", also=["quantile", "poisson_deviance"])


def _generalized_cross_entropy(y_true: Tensor, y_pred: Tensor, q: float = 0.5, from_logits: bool = False) -> Tensor:
    """Adapt Keras's generalized cross-entropy, which takes neither a column of class numbers nor logits."""
    probabilities = keras.ops.softmax(y_pred) if from_logits else y_pred
    class_numbers = keras.ops.squeeze(y_true, axis=1)
    return keras.losses.CategoricalGeneralizedCrossEntropy(q, reduction=None)(class_numbers, probabilities)


def _checked_arguments(call: Call, loss: Any) -> dict[str, Any]:
    """Check a loss's arguments now, since Keras would fail on or misread a bad one only during training."""
    arguments = {}
    for key, value in call.arguments.items():
        default = choices.parameters(loss)[key].default
        if isinstance(default, bool):
            valid, expected = isinstance(value, int) and value in (0, 1), "True or False"
        elif key == "q":
            valid, expected = type(value) is float and 0 < value < 1, "one number above 0 and below 1"
        elif key == "ignore_class":
            valid, expected = type(value) is int, "a class's number"
        else:
            numbers = value if isinstance(value, list) else [value]
            valid, expected = all(type(number) in (int, float) for number in numbers), "a number"
        if not (valid or key == "name" or value is default):
            raise choices.wrong_value(call, "loss", key, expected)
        arguments[key] = float(value) if type(value) is int and isinstance(default, float) else value
    return arguments
