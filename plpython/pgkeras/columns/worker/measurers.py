"""What one shard's training rows tell of a column, in a size that does not grow with them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_EVEN_POINTS = 256
_END_POINTS = 8
"""This many values at each end are kept one by one."""
_MOST_WAITING_POINTS = 8192


def moments(values: np.ndarray) -> list[float]:
    """Return the count, the mean and the standard deviation."""
    # Offsets from one of the values keep a small spread near 1e15.
    origin = float(values.flat[0])
    offsets = np.subtract(values, origin, dtype=np.float64).reshape(-1)
    unit = 1.0
    if values.dtype == np.float64:  # The square of a float64 could overflow or vanish.
        unit = float(np.abs(offsets).max()) or 1.0
        offsets /= unit
    mean = float(offsets.mean())
    variance = float(np.square(offsets, out=offsets).mean()) - mean**2
    return [len(offsets), origin + mean * unit, max(variance, 0.0) ** 0.5 * unit]


class SpreadMeasurer:
    """A measurer of a number's distribution. Buffers come in a fixed order, so its report is reproducible."""

    def __init__(self) -> None:
        self._moments: list[list[float]] = []
        self._values: np.ndarray = np.empty(0)
        self._rows: np.ndarray = np.empty(0)

    def add(self, column: np.ndarray) -> None:
        values = column[~np.isnan(column)]
        if not values.size:
            return
        self._moments.append(moments(values))
        self._values = np.concatenate([self._values, values])
        self._rows = np.concatenate([self._rows, np.ones(len(values))])
        if len(self._values) > _MOST_WAITING_POINTS:
            self._thin(_MOST_WAITING_POINTS // 4)

    def report(self) -> dict[str, Any]:
        if len(self._values):
            self._thin(_EVEN_POINTS)
        return {"moments": self._moments, "points": np.column_stack([self._values, self._rows]).tolist()}

    def _thin(self, even_points: int) -> None:
        """Cut the sorted values into runs, ever shorter towards the ends, and let each run's middle stand for it."""
        values, places = np.unique(self._values, return_inverse=True)
        rows_so_far = np.cumsum(np.bincount(places, self._rows))
        total = rows_so_far[-1]
        near_end = np.r_[np.arange(1, _END_POINTS), _END_POINTS * 1.25 ** np.arange(100)]
        near_end = near_end[near_end < total / 50]
        cuts = np.r_[0, 1, near_end, np.linspace(0, total, even_points + 1), total - near_end, total - 1]
        cuts = np.unique(np.round(cuts))
        middles = np.searchsorted(rows_so_far, (cuts[:-1] + cuts[1:]) / 2)
        kept, runs = np.unique(middles, return_inverse=True)
        self._values, self._rows = values[kept], np.bincount(runs, np.diff(cuts))


class CountMeasurer:
    """A measurer that counts the rows that have each code."""

    def __init__(self, codes: int) -> None:
        self._counts = np.zeros(codes, np.int64)

    def add(self, column: np.ndarray) -> None:
        self._counts += np.bincount(column[column >= 0], minlength=len(self._counts))

    def report(self) -> dict[str, Any]:
        return {"counts": self._counts.tolist()}


class ElementMeasurer:
    """A measurer of each element of arrays of one shape. A subclass says what to report."""

    def __init__(self, shape: list[int]) -> None:
        self.shape = shape
        self._rows = 0
        # These hold a value for each element. The sums are of offsets from the first row, which keeps a small spread.
        self._origins = self._lows = self._highs = self._sums = self._squares = np.zeros(0)

    def add(self, column: np.ndarray) -> None:
        if not self._rows:
            self._origins = self._lows = self._highs = column[0].copy()
            self._sums, self._squares = np.zeros((2, column.shape[1]))
        offsets = np.subtract(column, self._origins, dtype=np.float64)
        self._rows += len(column)
        self._lows = np.minimum(self._lows, column.min(axis=0))
        self._highs = np.maximum(self._highs, column.max(axis=0))
        self._sums += offsets.sum(axis=0)
        self._squares += np.einsum("re,re->e", offsets, offsets)

    def channels(self, axis: int) -> dict[str, Any]:
        """Return the moments and the range of each position along the axis."""

        def by_channel(elements: np.ndarray) -> np.ndarray:
            return np.moveaxis(elements.reshape(self.shape), axis, 0).reshape(self.shape[axis], -1)

        shifts = self._sums / self._rows
        means = by_channel(self._origins + shifts)
        variances = by_channel(np.maximum(self._squares / self._rows - shifts**2, 0))
        deviations = np.sqrt(variances.mean(axis=1) + means.var(axis=1))
        counts = np.full(len(means), self._rows * math.prod(self.shape) // len(means))
        return {
            "axis": axis,
            "moments": np.column_stack([counts, means.mean(axis=1), deviations]).tolist(),
            "lows": by_channel(self._lows).min(axis=1).tolist(),
            "highs": by_channel(self._highs).max(axis=1).tolist(),
        }
