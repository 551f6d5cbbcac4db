"""What encoder.py and answers.py do in numpy, as standard Keras layers and operations.

Numbers are scaled by float64 operations, since a Normalization layer rounds large values and passes NaN on.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from pgkeras.protocol import Header
from pgkeras.spec.encoding import Array, Category, Classes, Encoding, Feature, Number, Quantity, Target
from pgkeras.worker.model.answers import sigmoid_shares

Tensor = Any

_BOOLEAN_CODES: dict[str | None, float] = {"false": 0, "true": 1, None: -1}


def raw_input(feature: Feature, name: str) -> Tensor:
    return keras.Input(feature.shape if isinstance(feature, Array) else (1,), dtype=_dtype(feature), name=name)


def input_guide(feature: Feature, name: str) -> Header:
    """How to feed one column."""
    guide: Header = {"name": name, "column": feature.name, "dtype": _dtype(feature)}
    if isinstance(feature, Array):
        return {**guide, "shape": feature.shape}
    is_text = isinstance(feature, Category) and feature.reading != "boolean"
    return {**guide, "null": _spare_text(feature, "\\N") if is_text else "NaN"}


def encoder(encoding: Encoding, ports: Sequence[Tensor], name: str) -> keras.Model:
    """From raw columns to tensors like the network's `ports`."""
    columns = [raw_input(feature, f"column_{number}") for number, feature in enumerate(encoding.features)]
    blocks = [_block(feature, column) for feature, column in zip(encoding.features, columns, strict=True)]
    if encoding.joined and len(blocks) > 1:
        blocks = [ops.concatenate(blocks, axis=1)]
    inputs = [
        ops.cast(ops.reshape(block, (-1, *(shape if None in port.shape[1:] else port.shape[1:]))), port.dtype)
        for block, shape, port in zip(blocks, encoding.input_shapes, ports, strict=True)
    ]
    return keras.Model(columns if len(columns) > 1 else columns[0], inputs if len(inputs) > 1 else inputs[0], name=name)


def answer(target: Target, units: int, name: str) -> keras.Model:
    """From the network's output to a probability for each class, or to a number in the target's units."""
    output = keras.Input((units,), name="output")
    if isinstance(target, Quantity):
        return keras.Model(output, ops.cast(output, "float64") * _exact(target.scale) + _exact(target.mean), name=name)
    link = target.link if isinstance(target, Classes) else "none"
    values = keras.layers.Activation(link if link in ("sigmoid", "softmax") else "linear")(output)
    if link in ("shares", "odds"):
        values = sigmoid_shares(values, link, ops)
    return keras.Model(output, ops.concatenate([1 - values, values], 1) if units < target.width else values, name=name)


def _dtype(feature: Feature) -> str:
    if isinstance(feature, Number):
        return "float32" if feature.reading == "real" else "float64"
    return "string" if isinstance(feature, Category) and feature.reading != "boolean" else "float32"


def _block(feature: Feature, column: Tensor) -> Tensor:
    if isinstance(feature, Array):
        return (ops.reshape(column, (-1, feature.width)) - float(feature.mean)) * (1 / feature.scale)
    if isinstance(feature, Category):
        slots = ops.cast(_matches(feature, column), "float32")
        return ops.concatenate([slots, 1 - ops.sum(slots, 1, keepdims=True)], 1) if feature.has_other else slots
    missing = ops.isnan(column)
    scaled = ops.cast((ops.cast(column, "float64") - _exact(feature.mean)) / _exact(feature.scale), "float32")
    value = ops.where(missing, ops.zeros_like(scaled), scaled)
    return ops.concatenate([value, ops.cast(missing, "float32")], 1) if feature.flagged else value


def _matches(feature: Category, column: Tensor) -> Tensor:
    """For each of the feature's values, whether the column has it."""
    if feature.reading == "boolean":
        code = ops.where(ops.isnan(column), float(_BOOLEAN_CODES[None]), column)
        return ops.equal(code, np.array([_BOOLEAN_CODES[value] for value in feature.values], np.float32))
    null = _spare_text(feature, "\\N")
    vocabulary = [null if value is None else value for value in feature.values]
    lookup = keras.layers.StringLookup(vocabulary=vocabulary, oov_token=_spare_text(feature, "[UNK]"))
    return ops.equal(lookup(column), np.arange(1, len(vocabulary) + 1))


def _spare_text(feature: Any, text: str) -> str:
    """`text`, behind as many backslashes as it takes to be none of the feature's values."""
    while text in feature.values:
        text = "\\" + text
    return text


def _exact(number: float) -> np.ndarray:
    """Keras would take a Python float as float32."""
    return np.array([number], np.float64)
