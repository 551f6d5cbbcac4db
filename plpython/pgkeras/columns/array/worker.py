"""Arrays of numbers. Their column is float32, with each row flattened."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from pgkeras.columns.array.spec import Array
from pgkeras.columns.worker import fields, json_values
from pgkeras.columns.worker.codecs import FeatureCodec, Measurer, Slots, Tensor
from pgkeras.columns.worker.measurers import ElementMeasurer, moments
from pgkeras.errors import DATA_EXCEPTION, PgKerasError, not_finite
from pgkeras.spec.encoding import shape_text

_MOST_CHANNELS = 4096


class ArrayCodec(FeatureCodec[Array]):
    def __init__(self, part: Array) -> None:
        super().__init__(part)
        self.means, self.factors = np.array([part.mean], np.float32), np.array([1 / part.scale], np.float32)
        if part.channels:
            self.means = self._for_each_element(np.array(part.channels.means), part.channels.axis)
            self.factors = self._for_each_element(1 / np.array(part.channels.scales), part.channels.axis)

    @property
    def field_type(self) -> np.dtype:
        return fields.elements(self.part.width)

    def read(self, field: np.ndarray) -> np.ndarray:
        return fields.read_elements(self.part.name, field)

    def parse(self, value: Any) -> np.ndarray:
        return self.parse_shaped(value, self.part.shape)

    def parse_shaped(self, value: Any, shape: list[int]) -> np.ndarray:
        if isinstance(value, str) and value.startswith("["):  # JSON spells a pgvector value as a string.
            value = json_values.parse(value)
        if not isinstance(value, list):
            raise self._wrong_shape(shape, "NULL" if value is None else "something other than an array")
        try:
            items = _floats(value)
        except (TypeError, ValueError):
            raise self._wrong_shape(shape, "something other than a regular array of numbers") from None
        if list(items.shape) != shape:
            raise self._wrong_shape(
                shape, f"an array of shape {shape_text(items.shape)}" if items.size else "an empty array"
            )
        if not np.isfinite(items).all():
            has_null = None in np.array(value, object)
            raise self._null_element() if has_null else not_finite(self.part.name)
        return items.reshape(-1)

    def measurer(self) -> Measurer | None:
        return None if self.part.raw else _ArrayMeasurer(self.part.shape)

    def encode(self, column: np.ndarray, out: Slots) -> None:
        np.subtract(column, self.means, out=out.values)
        np.multiply(out.values, self.factors, out=out.values)

    def encode_one(self, entry: np.ndarray, out: Slots) -> None:
        self.encode(entry, out)

    @property
    def export_guide(self) -> dict[str, Any]:
        return {"dtype": "float32", "shape": self.part.shape}

    def export(self, column: Tensor) -> Slots:
        from keras import ops

        return Slots((ops.reshape(column, (-1, self.part.width)) - self.means) * self.factors)

    def _for_each_element(self, for_each_channel: np.ndarray, axis: int) -> np.ndarray:
        shape = self.part.shape
        along_axis = for_each_channel.reshape(-1, *[1] * (len(shape) - axis - 1))
        return np.broadcast_to(along_axis, shape).astype(np.float32).reshape(-1)

    def _null_element(self) -> PgKerasError:
        message = f'column "{self.part.name}" has an array with a NULL element'
        return PgKerasError(DATA_EXCEPTION, message, hint="Replace such elements with a number.")

    def _wrong_shape(self, shape: list[int], found: str) -> PgKerasError:
        expected = f'column "{self.part.name}" should hold arrays of shape {shape_text(shape)}'
        return PgKerasError(DATA_EXCEPTION, f"{expected}, but a row has {found}")


class _ArrayMeasurer(ElementMeasurer):
    """A measurer of the moments of all the elements, and of each channel on the last axis and on the first."""

    def __init__(self, shape: list[int]) -> None:
        super().__init__(shape)
        self._moments: list[list[float]] = []

    def add(self, column: np.ndarray) -> None:
        super().add(column)
        self._moments.append(moments(column))

    def report(self) -> dict[str, Any]:
        axes = [axis for axis in dict.fromkeys([len(self.shape) - 1, 0]) if 1 < self.shape[axis] <= _MOST_CHANNELS]
        return {"moments": self._moments, "axes": [self.channels(axis) for axis in axes]}


def _floats(items: list[Any]) -> np.ndarray:
    try:  # struct is a third quicker than numpy, but takes only a flat list.
        return np.frombuffer(struct.pack(f"{len(items)}f", *items), np.float32)
    except (struct.error, OverflowError):
        return np.array(items, np.float32)


CODEC = ArrayCodec
