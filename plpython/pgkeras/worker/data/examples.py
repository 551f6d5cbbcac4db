"""Buffers as a network's inputs and truths, which a worker may keep from one pass to the next."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from pgkeras.errors import LIMIT_EXCEEDED, PgKerasError
from pgkeras.protocol import MAX_KEPT_BYTES, Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.serving import RowLayout
from pgkeras.worker.data.buffers import BufferReader, Columns
from pgkeras.worker.data.vectorizer import Vectorizer


class Examples(NamedTuple):
    inputs: list[np.ndarray]
    truths: list[np.ndarray]
    weights: np.ndarray | None = None
    """Without these, every row has the weight 1."""

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self.truths[0])) if self.weights is None else self.weights

    def taken(self, rows: np.ndarray | slice) -> Examples:
        inputs, truths = ([array[rows] for array in arrays] for arrays in (self.inputs, self.truths))
        return Examples(inputs, truths, None if self.weights is None else self.weights[rows])


class ExampleSource(Protocol):
    encoding: Encoding

    def decode(self, buffer: Payload, name: str | None = None) -> Examples: ...


class TrainingData(ExampleSource, Protocol):
    """The source of a fit's examples. `decode` gives the examples that are scored."""

    def for_training(self, seed: int) -> ExampleSource:
        """Return the source of one training pass's examples."""


ForFit = Callable[[Vectorizer, Columns, Payload], Columns]
"""This function turns the rows of a buffer into those that a fit learns from."""


class Decoder:
    def __init__(self, encoding: Encoding, layout: RowLayout, for_fit: ForFit | None = None) -> None:
        self.encoding = encoding
        self._for_fit = for_fit
        self._reader = BufferReader(encoding, layout)
        self._vectorizer = Vectorizer(encoding)
        self._kept: dict[str, Examples] = {}
        self._kept_bytes = 0

    def for_training(self, seed: int) -> ExampleSource:
        """Return the source of examples, which for rows is the same in every pass."""
        return self

    def decode(self, buffer: Payload, name: str | None = None) -> Examples:
        """Return a buffer's examples. A buffer with a name is kept, and need not be sent again."""
        if name in self._kept:
            return self._kept[name]
        columns = self._reader.read(buffer)
        if self._for_fit:
            columns = self._for_fit(self._vectorizer, columns, buffer)
        examples = Examples(self._vectorizer.inputs(columns), self._vectorizer.truths(columns), columns.weights)
        if name is not None:
            self._kept_bytes += sum(array.nbytes for array in [*examples.inputs, *examples.truths])
            if self._kept_bytes > MAX_KEPT_BYTES:
                raise PgKerasError(LIMIT_EXCEEDED, f"a worker keeps at most {MAX_KEPT_BYTES} bytes of rows")
            self._kept[name] = examples
        return examples
