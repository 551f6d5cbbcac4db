"""Series side by side on one grid, with their last values in the same column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_LATELY = 14


@dataclass
class Panel:
    """Arrays have a row for each series. NaN is a gap, or the time before a series began."""

    members: np.ndarray
    """Each row's number among the series of its buffer."""
    past: np.ndarray
    """(series, steps so far), over `magnitude`, so that no sum overflows."""
    future: np.ndarray
    """(series, steps ahead): the values that were held out, likewise."""
    signals: np.ndarray
    """(series, steps so far and ahead, signals)"""
    magnitude: np.ndarray
    origin: np.ndarray
    """The place on the calendar of the first step ahead, in steps."""
    is_outlier: np.ndarray
    """Which of `past` stand for an outlier."""

    @property
    def end(self) -> int:
        return int(self.past.shape[1])

    @property
    def lengths(self) -> np.ndarray:
        """From each series' first value on."""
        return np.asarray(self.end - np.isnan(self.past).argmin(axis=1))

    @property
    def is_unsigned(self) -> np.ndarray:
        """For each series, whether it has never been negative."""
        return np.asarray(~(self.past < 0).any(axis=1))

    @property
    def is_sparse(self) -> np.ndarray:
        """For each series, whether it is mostly zero and still so lately, without having stopped."""
        zeros = np.where(np.isnan(self.past), np.nan, self.past == 0)
        lately = mean_known(zeros[:, -_LATELY:])
        return np.asarray(self.is_unsigned & (mean_known(zeros) > 1 / 2) & (lately > 1 / 3) & (lately < 1))

    def naive_error(self, season: int) -> np.ndarray:
        """The mean error of the seasonal naive forecast so far, which MASE divides by. 0 if it never erred."""
        errors = mean_known(np.abs(self.past[:, season:] - self.past[:, :-season]))
        return np.where(errors > 0, errors, mean_known(np.abs(np.diff(self.past))))


def mean_known(values: np.ndarray, axis: int = 1) -> np.ndarray:
    """Of the values that are not NaN, or 0."""
    known = ~np.isnan(values)
    return ratio(np.where(known, values, 0).sum(axis), known.sum(axis))


def ratio(above: np.ndarray, below: np.ndarray, otherwise: float = 0) -> np.ndarray:
    out = np.full(np.broadcast_shapes(above.shape, below.shape), otherwise, above.dtype)
    return np.divide(above, below, out=out, where=below > 0)


def row_products(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`rows @ matrix`, a row at a time: BLAS rounds a row differently by its place among others."""
    return np.asarray((np.ascontiguousarray(rows)[:, None, :] @ matrix)[:, 0])


def or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)


def shifted(values: np.ndarray, steps: int, fill: float = np.nan) -> np.ndarray:
    """Later by some steps, or earlier if they are negative."""
    moved, count = np.full_like(values, fill), values.shape[1] - abs(steps)
    if count > 0:
        moved[:, max(steps, 0) :][:, :count] = values[:, max(-steps, 0) :][:, :count]
    return moved


def trailing_sum(values: np.ndarray, size: int) -> np.ndarray:
    sums = np.cumsum(values, axis=1, dtype=np.float64)
    sums[:, size:] -= sums[:, :-size].copy()
    return sums


def trailing_mean(values: np.ndarray, size: int, least: float = 1) -> np.ndarray:
    """Of each step and those before it. NaN where fewer than `least` of them are known."""
    counts = trailing_sum(~np.isnan(values), size)
    return ratio(trailing_sum(or_zero(values), size), np.where(counts >= least, counts, 0), np.nan)


def centred_mean(values: np.ndarray, size: int) -> np.ndarray:
    """Over one whole season round each step, so it looks `size // 2` steps ahead."""
    means = trailing_mean(values, size, least=size / 2)
    means[shifted(np.cumsum(~np.isnan(values), axis=1), size - 1, 0) == 0] = np.nan  # The series had not begun.
    if size % 2 == 0:
        means = (means + shifted(means, 1)) / 2
    return shifted(means, -(size // 2))
