"""Arrays of numbers that differ in length. Their column is float32, with each row flattened and padded with NaN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.array.worker import ArrayCodec
from pgkeras.columns.sequence.spec import Ragged
from pgkeras.columns.spec import PADDING
from pgkeras.columns.worker import fields
from pgkeras.columns.worker.codecs import FeatureCodec, Measurer, Slots, Tensor
from pgkeras.errors import DATA_EXCEPTION, PgKerasError

_COUNT_BYTES = 4


class SequenceCodec(FeatureCodec[Ragged]):
    field_type = fields.VARYING

    def __init__(self, part: Ragged) -> None:
        super().__init__(part)
        self._step = ArrayCodec(part.step)
        self._step_width = part.step.width

    def field_end(self, buffer: bytes, start: int) -> int:
        steps = int.from_bytes(buffer[start : start + _COUNT_BYTES])
        return start + _COUNT_BYTES + 4 * steps * self._step_width

    def read(self, field: np.ndarray) -> np.ndarray:
        rows = [memoryview(each)[_COUNT_BYTES:] for each in field]
        values = fields.read_elements(self.part.name, np.frombuffer(b"".join(rows), np.float32))
        return self._padded(values, [len(row) // 4 for row in rows])

    def parse(self, value: Any) -> np.ndarray:
        if value is None or value == []:
            return self._padded(np.empty(0, np.float32), [0])[0]
        steps = len(value) if isinstance(value, list) else self.part.shape[0]
        values = self._step.parse_shaped(value, [steps, *self.part.shape[1:]])
        return self._padded(values, [len(values)])[0]

    def step_counts(self, column: np.ndarray) -> np.ndarray:
        return np.asarray(np.count_nonzero(~np.isnan(column), axis=1) // self._step_width)

    def cropped(self, column: np.ndarray) -> np.ndarray:
        return column[:, : self.part.width]

    def measurer(self) -> Measurer | None:
        of_steps = self._step.measurer()
        return of_steps and _StepMeasurer(of_steps, self._step_width)

    def encode(self, column: np.ndarray, out: Slots) -> None:
        steps = column.reshape(-1, self._step_width)
        scaled = np.empty_like(steps)
        self._step.encode(steps, Slots(scaled))
        out.values[:] = np.where(np.isnan(steps), PADDING, scaled).reshape(column.shape)

    def as_numbers(self, column: np.ndarray) -> np.ndarray:
        """Return each row's length and the mean of its values."""
        steps = self.step_counts(column)
        sums = np.cumsum(np.nan_to_num(column), axis=1, dtype=np.float64)[:, -1]  # Padding cannot change this order.
        return np.column_stack([steps, sums / np.maximum(steps * self._step_width, 1)])

    @property
    def export_guide(self) -> dict[str, Any]:
        steps, *step_shape = self.part.shape
        return {"dtype": "float32", "shape": [steps if self.part.is_bounded else None, *step_shape], "padding": "NaN"}

    def export(self, column: Tensor) -> Slots:
        from keras import ops

        step_shape = self.part.shape[1:] or [1]
        means, factors = (np.resize(each, step_shape) for each in (self._step.means, self._step.factors))
        return Slots(ops.where(ops.isnan(column), PADDING, (column - means) * factors))

    def _padded(self, values: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
        most, longest = self.part.shape[0], max(sizes) // self._step_width
        if self.part.is_bounded and longest > most:
            raise PgKerasError(
                DATA_EXCEPTION,
                f'column "{self.part.name}" should hold at most {most} steps, but a row has {longest}',
                "The network has a Flatten layer or an input of that length.",
                "Cut the arrays in a view, or train a network that takes any length.",
            )
        return fields.padded(self.part.name, values, sizes, self.part.width, np.nan)


class _StepMeasurer:
    """A measurer that counts each unpadded step as a row."""

    def __init__(self, of_steps: Measurer, step_width: int) -> None:
        self._of_steps, self._step_width = of_steps, step_width
        self._has_steps = False

    def add(self, column: np.ndarray) -> None:
        if len(steps := column[~np.isnan(column)].reshape(-1, self._step_width)):
            self._has_steps = True
            self._of_steps.add(steps)

    def report(self) -> dict[str, Any]:
        return self._of_steps.report() if self._has_steps else {}


CODEC = SequenceCodec
