"""Columns to a network's inputs and targets. Training and every form of prediction share this one path."""

from __future__ import annotations

import numpy as np

from pgkeras.spec.encoding import Array, Category, Encoding, Feature, Number, Quantity, Target
from pgkeras.worker.data.buffers import Columns


def encode_inputs(encoding: Encoding, columns: Columns) -> list[np.ndarray]:
    rows = len(columns)
    if not encoding.joined:
        return [
            (
                column if columns.scaled else _block(feature, column, np.empty((rows, feature.width), np.float32))
            ).reshape(rows, *shape)
            for feature, column, shape in zip(encoding.features, columns.features, encoding.input_shapes, strict=True)
        ]
    joined, start = np.empty((rows, encoding.width), np.float32), 0
    for feature, column in zip(encoding.features, columns.features, strict=True):
        _block(feature, column, joined[:, start : start + feature.width])
        start += feature.width
    return [joined]


def encode_targets(encoding: Encoding, columns: Columns) -> list[np.ndarray]:
    """Class numbers, with -1 for a class that training did not see; or float32 rows."""
    return [_truth(target, column) for target, column in zip(encoding.targets, columns.targets, strict=True)]


def exact_numbers(feature: Number, column: np.ndarray) -> np.ndarray:
    """A real's decimal text and its float64 differ; rounding makes them one number again."""
    return column.astype(np.float32).astype(np.float64) if feature.reading == "real" else column


def _truth(target: Target, column: np.ndarray) -> np.ndarray:
    if isinstance(target, Quantity):
        return ((column - target.mean) / target.scale).astype(np.float32).reshape(-1, 1)
    return column.astype(np.int32) if column.ndim == 1 else column


def _block(feature: Feature, column: np.ndarray, out: np.ndarray) -> np.ndarray:
    if isinstance(feature, Array):
        np.subtract(column, np.float32(feature.mean), out=out)
        out *= np.float32(1 / feature.scale)
    elif isinstance(feature, Category):
        slots = np.where(column < 0, len(feature.values), column)
        np.equal(slots[:, None], np.arange(feature.width), out=out, casting="unsafe")
    else:
        missing = np.isnan(column)
        out[:, 0] = np.where(missing, 0, (exact_numbers(feature, column) - feature.mean) / feature.scale)
        if feature.flagged:
            out[:, 1] = missing
    return out
