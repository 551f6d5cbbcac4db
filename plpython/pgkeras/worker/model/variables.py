"""Keras variables as one flat run of float32, read and written a part at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from pgkeras.protocol import PART_BYTES, Payload
from pgkeras.worker.model.sharing import shareable_zeros, shared_tensor


def value_of(variable: keras.Variable) -> tf.Tensor:
    """Return the variable's value, which shares its memory."""
    held = variable.value
    return tf.raw_ops.ReadVariableOp(resource=held.handle, dtype=held.dtype)


def set_value(variable: keras.Variable, value: tf.Tensor) -> None:
    """Set a variable to a value of its type and shape. The variable takes over the value's memory."""
    tf.raw_ops.AssignVariableOp(resource=variable.value.handle, value=value)


class Segment(NamedTuple):
    """A run of a variable's flattened values."""

    variable: keras.Variable
    start: int
    stop: int

    @classmethod
    def whole(cls, variable: keras.Variable) -> Segment:
        return cls(variable, 0, math.prod(variable.shape))


class FlatVariables:
    def __init__(self, parts: Sequence[keras.Variable | Segment]) -> None:
        """Take whole variables, or segments that cover each of their variables in order."""
        self._segments = [each if isinstance(each, Segment) else Segment.whole(each) for each in parts]
        self._starts = [0, *itertools.accumulate(each.stop - each.start for each in self._segments)]
        self._staged: dict[int, np.ndarray] = {}
        self.size = 4 * self._starts[-1]

    def spans_of(self, variables: Sequence[keras.Variable]) -> list[tuple[int, int]]:
        """Return the runs of bytes that hold these variables."""
        wanted = set(map(id, variables))
        spans: list[tuple[int, int]] = []
        for segment, (start, stop) in zip(self._segments, itertools.pairwise(self._starts), strict=True):
            if id(segment.variable) in wanted:
                first = spans.pop()[0] if spans and spans[-1][1] == 4 * start else 4 * start
                spans.append((first, 4 * stop))
        return spans

    def read(self, offset: int) -> np.ndarray:
        pieces, views = [np.empty(0)], {}
        for variable, inside, _ in self._overlap(offset // 4, (offset + PART_BYTES) // 4):
            if id(variable) not in views:  # This is a view, whereas .numpy() would copy.
                views[id(variable)] = np.asarray(memoryview(value_of(variable))).reshape(-1)
            pieces.append(views[id(variable)][inside])
        return np.concatenate(pieces, dtype=np.float32, casting="unsafe")

    def write(self, offset: int, part: Payload) -> None:
        """Write a part. Parts must come in order, since a variable that spans several is assigned at its last."""
        values = np.frombuffer(part, np.float32)
        for variable, inside, within_part in self._overlap(offset // 4, offset // 4 + len(values)):
            size = math.prod(variable.shape)
            if inside.start == 0:
                self._staged[id(variable)] = shareable_zeros([size], np.float32)
            self._staged[id(variable)][inside] = values[within_part]
            if inside.stop == size:
                tensor = shared_tensor(self._staged.pop(id(variable)).reshape(variable.shape))
                set_value(variable, tensor if variable.dtype == "float32" else tf.cast(tensor, variable.dtype))

    def _overlap(self, first: int, end: int) -> Iterator[tuple[keras.Variable, slice, slice]]:
        """Yield each variable with values in this range, once for each of its segments.

        Each comes with where those values lie within the variable and within the range.
        """
        for segment, (start, stop) in zip(self._segments, itertools.pairwise(self._starts), strict=True):
            low, high, shift = max(first, start), min(end, stop), segment.start - start
            if low < high:
                yield segment.variable, slice(low + shift, high + shift), slice(low - first, high - first)
