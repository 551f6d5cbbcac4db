"""Series side by side on one grid, with their last values in the same column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_LATELY = 14


@dataclass
class Panel:
    """Series on one grid. Arrays have a row for each series, and NaN is a gap or the time before a series began."""

    members: np.ndarray
    """This is each row's number among the series of its buffer."""
    past: np.ndarray
    """The values so far are divided by `magnitude`, so that no sum overflows."""
    future: np.ndarray
    """The values that were held out are divided by `magnitude` too."""
    signals: np.ndarray
    """The shape is (series, steps so far and ahead, signals)."""
    magnitude: np.ndarray
    origin: np.ndarray
    """This is the place on the calendar of the first step ahead, counted in steps."""
    is_outlier: np.ndarray
    """This marks the values of `past` that replace an outlier."""
    last_times: np.ndarray
    """This is the time of the last step so far, on the wall clock."""

    @property
    def end(self) -> int:
        return int(self.past.shape[1])

    @property
    def lengths(self) -> np.ndarray:
        """Count the steps from each series' first value on."""
        return np.asarray(self.end - np.isnan(self.past).argmin(axis=1))

    @property
    def is_unsigned(self) -> np.ndarray:
        """Mark the series that have never been negative."""
        return np.asarray(~(self.past < 0).any(axis=1))

    @property
    def is_sparse(self) -> np.ndarray:
        """Mark the series that are mostly zero, and are still so lately without having stopped."""
        zeros = np.where(np.isnan(self.past), np.nan, self.past == 0)
        lately = mean_known(zeros[:, -_LATELY:])
        return np.asarray(self.is_unsigned & (mean_known(zeros) > 1 / 2) & (lately > 1 / 3) & (lately < 1))

    def naive_error(self, season: int, power: int = 1) -> np.ndarray:
        """Return the mean absolute or squared error of the seasonal naive forecast so far, which scales errors.

        If that forecast never erred, the error of repeating the last value takes its place.
        """
        errors = mean_known(np.abs(self.past[:, season:] - self.past[:, :-season]) ** power)
        return np.where(errors > 0, errors, mean_known(np.abs(np.diff(self.past)) ** power))


def mean_known(values: np.ndarray, axis: int = 1) -> np.ndarray:
    """Return the mean of the values that are not NaN, or 0."""
    known = ~np.isnan(values)
    return ratio(np.where(known, values, 0).sum(axis), known.sum(axis))


def median_known(values: np.ndarray) -> np.ndarray:
    """Return the median along the last axis of the values that are not NaN, or NaN. numpy's own is far slower."""
    ordered, counts = np.sort(values), (~np.isnan(values)).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, places, axis=-1) for places in ((counts - 1) // 2, counts // 2))
    return np.asarray((low + high)[..., 0] / 2)


def last_known(values: np.ndarray) -> np.ndarray:
    """Fill each gap with the value before it."""
    places = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1])), axis=1)
    return np.take_along_axis(values, places, axis=1)


def softmax(evidence: np.ndarray) -> np.ndarray:
    """Turn log-likelihoods into weights that add up to 1 along the first axis."""
    weights = np.exp(evidence - evidence.max(axis=0))
    return np.asarray(weights / total(weights))


def total(values: np.ndarray) -> np.ndarray:
    """Sum along the first axis. numpy's own sum adds in another order when there is only one series."""
    return np.asarray(sum(values))


def ratio(above: np.ndarray, below: np.ndarray, otherwise: float = 0) -> np.ndarray:
    out = np.full(np.broadcast_shapes(above.shape, below.shape), otherwise, above.dtype)
    return np.divide(above, below, out=out, where=below > 0)


def row_products(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Compute `rows @ matrix` a row at a time, because BLAS rounds a row differently by its place among others."""
    return np.asarray((np.ascontiguousarray(rows)[:, None, :] @ matrix)[:, 0])


def or_zero(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)


def shifted(values: np.ndarray, steps: int, fill: float = np.nan) -> np.ndarray:
    """Move the values later by some steps, or earlier if they are negative."""
    moved, count = np.full_like(values, fill), values.shape[1] - abs(steps)
    if count > 0:
        moved[:, max(steps, 0) :][:, :count] = values[:, max(-steps, 0) :][:, :count]
    return moved


def trailing_sum(values: np.ndarray, size: int) -> np.ndarray:
    sums = np.cumsum(values, axis=1, dtype=np.float64)
    sums[:, size:] -= sums[:, :-size].copy()
    return sums


def trailing_mean(values: np.ndarray, size: int, least: float = 1) -> np.ndarray:
    """Average each step with those before it. The result is NaN where fewer than `least` of them are known."""
    counts = trailing_sum(~np.isnan(values), size)
    return ratio(trailing_sum(or_zero(values), size), np.where(counts >= least, counts, 0), np.nan)


def centred_mean(values: np.ndarray, size: int) -> np.ndarray:
    """Average one whole season around each step, which looks `size // 2` steps ahead."""
    means = trailing_mean(values, size, least=size / 2)
    means[shifted(np.cumsum(~np.isnan(values), axis=1), size - 1, 0) == 0] = np.nan  # The series had not begun.
    if size % 2 == 0:
        means = (means + shifted(means, 1)) / 2
    return shifted(means, -(size // 2))
