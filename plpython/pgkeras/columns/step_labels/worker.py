"""A label for each step. Its column is float32 class numbers, of the shape (rows, steps).

An output is flat, and has PADDING for the steps that the network masks.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.classes.worker import ClassesCodec
from pgkeras.columns.spec import PADDING, UNKNOWN
from pgkeras.columns.step_labels.spec import StepLabels
from pgkeras.columns.worker import fields, json_values
from pgkeras.columns.worker.codecs import Counts, Metric, Metrics, TargetCodec, Tensor
from pgkeras.errors import DATA_EXCEPTION, PgKerasError

_NO_LABEL, _NO_STEP = -2, -3


class StepLabelsCodec(TargetCodec[StepLabels]):
    field_type = fields.VARYING

    def __init__(self, part: StepLabels) -> None:
        super().__init__(part)
        self._classes = ClassesCodec(part.classes)
        self._codes = {**{label: code for code, label in enumerate(part.texts)}, None: _NO_LABEL}

    def field_end(self, buffer: bytes, start: int) -> int:
        return fields.text_end(buffer, start)

    def read(self, field: np.ndarray) -> np.ndarray:
        rows = [json_values.parse(fields.read_text(each) or "[]") for each in field]
        try:
            codes = np.array([self._codes.get(label, UNKNOWN) for row in rows for label in row], np.float32)
        except TypeError:
            message = f'column "{self.part.name}" should hold flat arrays, but a row has several dimensions'
            raise PgKerasError(DATA_EXCEPTION, message) from None
        return fields.padded(self.part.name, codes, [*map(len, rows)], self.part.steps, _NO_STEP)

    def step_counts(self, column: np.ndarray) -> np.ndarray:
        return np.asarray(np.count_nonzero(column != _NO_STEP, axis=1))

    def cropped(self, column: np.ndarray) -> np.ndarray:
        return column[:, : self.part.steps]

    @property
    def of_example(self) -> ClassesCodec:
        return self._classes

    def examples(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, ...]:
        by_step = self._by_step(output)
        counts = (truth >= UNKNOWN) & (by_step[:, :, 0] != PADDING)
        return truth[counts].astype(np.int32), by_step[counts], np.repeat(weights, counts.sum(axis=1))

    def values(self, output: np.ndarray) -> np.ndarray:
        """Return each step's probabilities in turn. A masked step keeps PADDING."""
        by_step = self._by_step(output)
        is_real = by_step[:, :, 0] != PADDING
        values = np.full((*is_real.shape, self.part.classes.width), PADDING, output.dtype)
        values[is_real] = self._classes.values(by_step[is_real])
        return values.reshape(len(output), -1)

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each step's class number. That is -1 after the last real step, and too high at other masked ones."""
        by_step = probabilities.reshape(len(probabilities), -1, self.part.classes.width)
        is_real = by_step[:, :, 0] != PADDING
        is_inside = np.maximum.accumulate(is_real[:, ::-1], axis=1)[:, ::-1]
        return np.where(is_real, by_step.argmax(axis=2), np.where(is_inside, self.part.classes.width, -1))

    def export(self, output: Tensor) -> Tensor:
        return self._classes.export(output)

    def counts(self, metrics: Sequence[Metric], activation: str, detailed: bool) -> Counts:
        return self._classes.counts(metrics, activation, detailed)

    @staticmethod
    def summarise(shards: Sequence[dict[str, Any]], rows: float) -> tuple[Metrics, Metrics]:
        return ClassesCodec.summarise(shards, rows)

    def _by_step(self, output: np.ndarray) -> np.ndarray:
        return output.reshape(len(output), -1, self.part.units)


CODEC = StepLabelsCodec
