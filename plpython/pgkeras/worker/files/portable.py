"""What the kinds of column do in numpy, as standard Keras layers and operations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from pgkeras.columns.spec import Feature, Target
from pgkeras.columns.worker.codecs import NULL_INTEGER, Slots, Tensor, feature_codec, target_codec
from pgkeras.spec.encoding import Encoding


def raw_input(feature: Feature, name: str) -> Tensor:
    guide = feature_codec(feature).export_guide
    return keras.Input(guide.get("shape", (1,)), dtype=guide["dtype"], name=name)


def input_guide(encoding: Encoding, feature: Feature, name: str) -> dict[str, Any]:
    """Describe how a user of plain Keras feeds one column."""
    guide = {"name": name, "column": feature.name, **feature_codec(feature).export_guide}
    reading = encoding.reading_of(feature)
    return {**guide, "reading": reading.details} if reading and reading.details else guide


def preprocessing(encoding: Encoding, ports: Sequence[Tensor], name: str) -> keras.Model:
    """Return a model that turns raw columns into tensors like the network's `ports`."""
    features = encoding.features
    columns = [raw_input(feature, f"column_{number}") for number, feature in enumerate(features)]
    each_slots = [feature_codec(each).export(_as_float(column)) for each, column in zip(features, columns, strict=True)]
    blocks = _joined(each_slots) if encoding.joined else [*_by_input(encoding, each_slots)]
    inputs = []
    for block, given_shape, port in zip(blocks, encoding.input_shapes, ports, strict=True):
        if block.shape[1] is None and port.shape[1] is None:  # A sequence keeps its free length.
            inputs.append(ops.expand_dims(block, -1) if len(block.shape) < len(port.shape) else block)
            continue
        shape = given_shape if None in port.shape[1:] else port.shape[1:]
        inputs.append(ops.cast(ops.reshape(block, (-1, *shape)), port.dtype))
    return keras.Model(columns if len(columns) > 1 else columns[0], inputs if len(inputs) > 1 else inputs[0], name=name)


def _as_float(column: Tensor) -> Tensor:
    """Turn a number that came in a type which predict() does not round into a float64. Leave any other column."""
    if column.dtype == "complex128":
        return ops.cast(ops.real(column), "float64")
    if column.dtype == "int64":
        # JSON has no NaN, so it is made as 0 / 0.
        is_present = ops.cast(ops.not_equal(column, np.array([NULL_INTEGER])), "float64")
        return ops.cast(column, "float64") * is_present / is_present
    return column


def _joined(each_slots: Sequence[Slots]) -> list[Tensor]:
    blocks = []
    for shares in zip(*each_slots, strict=True):
        if present := [share for share in shares if share is not None]:
            blocks.append(ops.concatenate(present, axis=1) if len(present) > 1 else present[0])
    return blocks


def _by_input(encoding: Encoding, each_slots: Sequence[Slots]) -> Iterator[Tensor]:
    remaining = iter(each_slots)
    for features in encoding.input_features:
        yield from _joined([next(remaining) for _ in features])


def answer(target: Target, shape: Sequence[int | None], name: str) -> keras.Model:
    """Return a model that turns the network's output into class probabilities, or into the target's units."""
    output = keras.Input(shape, name="output")
    return keras.Model(output, target_codec(target).export(output), name=name)
