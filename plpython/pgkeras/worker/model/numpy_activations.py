"""Keras's activation functions in numpy. None changes its argument, which may be the caller's array."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

Step = Callable[[np.ndarray], np.ndarray]

# numpy takes an array without axes sooner than a scalar, which counts for a single row.
_ZERO, _ONE = np.array(0, np.float32), np.array(1, np.float32)


def capped_relu(ceiling: np.float32) -> Step:
    return lambda x: np.minimum(np.maximum(x, _ZERO), ceiling)


def leaky_relu(slope: np.float32) -> Step:
    return lambda x: np.where(x > _ZERO, x, x * slope)


def elu(alpha: np.float32, scale: np.float32 | np.ndarray = _ONE) -> Step:
    return lambda x: scale * np.where(x > _ZERO, x, alpha * np.expm1(x))


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return np.reciprocal(_ONE + np.exp(-x))


def _silu(x: np.ndarray) -> np.ndarray:
    result: np.ndarray = np.negative(x)
    np.exp(result, result)
    result += _ONE
    np.divide(x, result, result)
    return result


def softmax(x: np.ndarray) -> np.ndarray:
    powers: np.ndarray = np.exp(x - np.maximum.reduce(x, axis=-1, keepdims=True))
    powers /= np.add.reduce(powers, axis=-1, keepdims=True)
    return powers


def _log_softmax(x: np.ndarray) -> np.ndarray:
    shifted: np.ndarray = x - x.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def _gelu(x: np.ndarray) -> np.ndarray:
    # numpy has no error function. This is formula 7.1.26 of Abramowitz and Stegun, within 1.5e-7 of it.
    z = np.abs(x) * np.float32(math.sqrt(0.5))
    t = _ONE / (_ONE + np.float32(0.3275911) * z)
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    tail = 0.5 * series * np.exp(-z * z)
    return np.multiply(x, np.where(x > _ZERO, _ONE - tail, tail))


FUNCTIONS: dict[str, Step] = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, _ZERO),
    "relu6": capped_relu(np.float32(6)),
    "leaky_relu": leaky_relu(np.float32(0.2)),
    "elu": elu(np.float32(1)),
    "selu": elu(np.float32(1.6732632423543772), np.float32(1.0507009873554805)),
    "gelu": _gelu,
    "sigmoid": _sigmoid,
    "silu": _silu,
    "tanh": np.tanh,
    "softmax": softmax,
    "log_softmax": _log_softmax,
    "softplus": lambda x: np.logaddexp(x, _ZERO),
    "softsign": lambda x: x / (_ONE + np.abs(x)),
    "mish": lambda x: x * np.tanh(np.logaddexp(x, _ZERO)),
    "exponential": np.exp,
}
