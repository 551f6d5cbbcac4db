"""The losses and metrics that are a mean over rows, and that a worker can compute without Keras.

Each takes `ops`, which is numpy, and then rows of truths and outputs. Keras trains with its own, except for the two
that it lacks, which get keras.ops. tests/worker/test_numpy_scoring.py compares the others with Keras's.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from pgkeras.spec.calls import ALIASES, Call, plain_name
from pgkeras.spec.metrics import LEAST_PROBABILITY as _EPSILON

Tensor = Any
Formula = Callable[..., Tensor]
"""This gives a value for each row, or for each of a row's elements, which are then averaged."""


def mean_squared_error(ops: Any, y_true: Tensor, y_pred: Tensor) -> Tensor:
    return ops.square(y_true - y_pred)


def mean_absolute_error(ops: Any, y_true: Tensor, y_pred: Tensor) -> Tensor:
    return ops.abs(y_true - y_pred)


def mean_absolute_percentage_error(ops: Any, y_true: Tensor, y_pred: Tensor) -> Tensor:
    return 100 * ops.abs(y_true - y_pred) / ops.maximum(ops.abs(y_true), _EPSILON)


def mean_squared_logarithmic_error(ops: Any, y_true: Tensor, y_pred: Tensor) -> Tensor:
    return ops.square(ops.log1p(ops.maximum(y_true, _EPSILON)) - ops.log1p(ops.maximum(y_pred, _EPSILON)))


def huber(ops: Any, y_true: Tensor, y_pred: Tensor, delta: float = 1.0) -> Tensor:
    error = ops.abs(y_true - y_pred)
    return ops.where(error <= delta, ops.square(error) / 2, delta * (error - delta / 2))


def log_cosh(ops: Any, y_true: Tensor, y_pred: Tensor) -> Tensor:
    return ops.logaddexp(y_true - y_pred, y_pred - y_true) - math.log(2)


def poisson(ops: Any, y_true: Tensor, y_pred: Tensor) -> Tensor:
    return y_pred - y_true * ops.log(y_pred + _EPSILON)


def poisson_deviance(ops: Any, y_true: Tensor, y_pred: Tensor) -> Tensor:
    """Return the Poisson deviance, which unlike Keras's poisson loss is 0 for a perfect prediction."""
    counts = ops.maximum(y_true, 0.0)
    return 2 * (counts * ops.log((counts + _EPSILON) / (y_pred + _EPSILON)) - y_true + y_pred)


def quantile(ops: Any, y_true: Tensor, y_pred: Tensor, q: float = 0.5) -> Tensor:
    """Return the pinball loss, which is least where a share `q` of the targets lies below the output."""
    shortfall = y_true - y_pred
    return ops.maximum(q * shortfall, (q - 1) * shortfall)


def binary_crossentropy(
    ops: Any, y_true: Tensor, y_pred: Tensor, from_logits: bool = False, label_smoothing: float = 0.0
) -> Tensor:
    y_true = y_true * (1 - label_smoothing) + label_smoothing / 2
    if from_logits:
        return ops.logaddexp(0, y_pred) - y_true * y_pred
    chances = _clipped(ops, y_pred)
    return -y_true * ops.log(chances) - (1 - y_true) * ops.log1p(-chances)


def categorical_crossentropy(
    ops: Any, y_true: Tensor, y_pred: Tensor, from_logits: bool = False, label_smoothing: float = 0.0
) -> Tensor:
    y_true = y_true * (1 - label_smoothing) + label_smoothing / y_pred.shape[-1]
    logs = _log_softmax(ops, y_pred) if from_logits else ops.log(_clipped(ops, _shares(y_pred)))
    return -(y_true * logs).sum(-1)


def sparse_categorical_crossentropy(ops: Any, y_true: Tensor, y_pred: Tensor, from_logits: bool = False) -> Tensor:
    logs = _log_softmax(ops, y_pred) if from_logits else ops.log(_shares(_clipped(ops, y_pred)))
    return -ops.take_along_axis(logs, y_true.astype(int), -1)


def binary_accuracy(ops: Any, y_true: Tensor, y_pred: Tensor, threshold: float = 0.5) -> Tensor:
    return y_true == (y_pred > threshold)


def categorical_accuracy(ops: Any, y_true: Tensor, y_pred: Tensor) -> Tensor:
    return y_true.argmax(-1) == y_pred.argmax(-1)


def top_k_categorical_accuracy(ops: Any, y_true: Tensor, y_pred: Tensor, k: int = 5) -> Tensor:
    return (y_pred > ops.take_along_axis(y_pred, y_true.argmax(-1)[..., None], -1)).sum(-1) < k


_OF_BOTH = (
    *(mean_squared_error, mean_absolute_error, mean_absolute_percentage_error, mean_squared_logarithmic_error),
    *(huber, log_cosh, poisson, binary_crossentropy, categorical_crossentropy),
)
LOSSES: tuple[Formula, ...] = (*_OF_BOTH, sparse_categorical_crossentropy, poisson_deviance, quantile)
METRICS: tuple[Formula, ...] = (*_OF_BOTH, binary_accuracy, categorical_accuracy, top_k_categorical_accuracy)


def find(call: Call, among: tuple[Formula, ...], ops: Any = None) -> partial[Tensor] | None:
    """Return the call as a function of truths and outputs, or None if only Keras has its name or an argument."""
    name = plain_name(ALIASES.get(call.name.lower(), call.name))
    formula = next((each for each in among if plain_name(each.__name__) == name), None)
    if formula is None:
        return None
    options = [*inspect.signature(formula).parameters][3:]
    arguments = {key: value for key, value in call.arguments.items() if key != "name"}
    is_known = all(key in options and isinstance(value, (int, float)) for key, value in arguments.items())
    return partial(formula, ops, **arguments) if is_known else None


def find_metric(call: Call, units: int, ops: Any = None) -> partial[Tensor] | None:
    if is_plain_accuracy(call):
        call = Call("binary_accuracy" if units == 1 else "categorical_accuracy", call.arguments)
    return find(call, METRICS, ops)


def is_plain_accuracy(call: Call) -> bool:
    """Return whether the call leaves the kind of accuracy to the output. Keras's class Accuracy compares labels."""
    return call.name != "Accuracy" and call.name.lower() in ("accuracy", "acc")


def _clipped(ops: Any, probabilities: Tensor) -> Tensor:
    """Clip as Keras does, in float32, where the bound is farther from 1 than it is in float64."""
    return ops.clip(probabilities, ops.float32(_EPSILON), ops.float32(1 - _EPSILON))


def _shares(scores: Tensor) -> Tensor:
    return scores / scores.sum(-1, keepdims=True)


def _log_softmax(ops: Any, logits: Tensor) -> Tensor:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - ops.log(ops.exp(shifted).sum(-1, keepdims=True))
