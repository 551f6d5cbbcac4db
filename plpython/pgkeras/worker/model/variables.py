"""Keras variables as one flat run of float32, read and written a part at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pgkeras.protocol import PART_BYTES, Payload
from pgkeras.worker.model.sharing import shareable_zeros, shared_tensor

_SMALL_BYTES = 4 * 1024**2
"""Above this many bytes, moving variables costs more in copying than in calls."""
_CALLS_WORTH_A_GRAPH = 20


def value_of(variable: keras.Variable) -> tf.Tensor:
    """Return the variable's value, which shares its memory."""
    held = variable.value
    return tf.raw_ops.ReadVariableOp(resource=held.handle, dtype=held.dtype)


def set_value(variable: keras.Variable, value: tf.Tensor) -> None:
    """Set a variable to a value of its type and shape. The variable takes over the value's memory."""
    tf.raw_ops.AssignVariableOp(resource=variable.value.handle, value=value)


class Shortcut:
    """A graph that moves many small variables in one call. Every round moves them, but tracing takes a while."""

    def __init__(self, function: Callable[..., Any], size: int, *signature: tf.TensorSpec) -> None:
        self._trace = partial(tf.function(function, autograph=False).get_concrete_function, *signature)
        self._calls_to_wait = _CALLS_WORTH_A_GRAPH if 0 < size <= _SMALL_BYTES else math.inf
        self._graph: Callable[..., Any] | None = None

    def if_worthwhile(self) -> Callable[..., Any] | None:
        self._calls_to_wait -= 1
        if self._calls_to_wait == 0:
            self._graph = self._trace()
        return self._graph


class FlatVariables:
    def __init__(self, variables: Sequence[keras.Variable]) -> None:
        self._variables = list(variables)
        self._starts = [0, *itertools.accumulate(math.prod(variable.shape) for variable in variables)]
        self._staged = np.empty(0, np.float32)
        self.size = 4 * self._starts[-1]
        self._reading = Shortcut(self._read_all, self.size)
        self._writing = Shortcut(self._write_all, self.size, tf.TensorSpec([self._starts[-1]], tf.float32))

    def spans_of(self, variables: Sequence[keras.Variable]) -> list[tuple[int, int]]:
        """Return the runs of bytes that hold these variables."""
        wanted = set(map(id, variables))
        spans: list[tuple[int, int]] = []
        for variable, (start, stop) in zip(self._variables, itertools.pairwise(self._starts), strict=True):
            if id(variable) in wanted:
                first = spans.pop()[0] if spans and spans[-1][1] == 4 * start else 4 * start
                spans.append((first, 4 * stop))
        return spans

    def read(self, offset: int) -> np.ndarray:
        if offset == 0 and (read_all := self._reading.if_worthwhile()):
            return np.asarray(read_all())
        pieces = [np.empty(0)]
        for variable, inside, _ in self._overlap(offset // 4, (offset + PART_BYTES) // 4):
            # This is a view, whereas .numpy() would copy.
            values = np.asarray(memoryview(value_of(variable))).reshape(-1)
            pieces.append(values[inside])
        return np.concatenate(pieces, dtype=np.float32, casting="unsafe")

    def write(self, offset: int, part: Payload) -> None:
        """Write a part. Parts must come in order, since a variable that spans several is assigned at its last."""
        values = np.frombuffer(part, np.float32)
        if (offset, values.nbytes) == (0, self.size) and (write_all := self._writing.if_worthwhile()):
            write_all(tf.constant(values))
            return
        for variable, inside, within_part in self._overlap(offset // 4, offset // 4 + len(values)):
            if inside.start == 0:
                self._staged = shareable_zeros([math.prod(variable.shape)], np.float32)
            self._staged[inside] = values[within_part]
            if inside.stop == len(self._staged):
                tensor = shared_tensor(self._staged.reshape(variable.shape))
                set_value(variable, tensor if variable.dtype == "float32" else tf.cast(tensor, variable.dtype))
                self._staged = np.empty(0, np.float32)

    def _read_all(self) -> tf.Tensor:
        return tf.concat([tf.cast(tf.reshape(value_of(each), [-1]), tf.float32) for each in self._variables], axis=0)

    def _write_all(self, values: tf.Tensor) -> None:
        for variable, piece in zip(self._variables, tf.split(values, np.diff(self._starts)), strict=True):
            set_value(variable, tf.cast(tf.reshape(piece, variable.shape), variable.dtype))

    def _overlap(self, first: int, end: int) -> Iterator[tuple[keras.Variable, slice, slice]]:
        """Yield each variable with values in this range.

        Each comes with where those values lie within the variable and within the range.
        """
        for variable, (start, stop) in zip(self._variables, itertools.pairwise(self._starts), strict=True):
            low, high = max(first, start), min(end, stop)
            if low < high:
                yield variable, slice(low - start, high - start), slice(low - first, high - first)
