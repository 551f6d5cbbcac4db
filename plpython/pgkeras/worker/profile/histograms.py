"""Counting a feature's values in bins that the training rows chose."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pgkeras.columns.spec import Feature
from pgkeras.columns.worker.codecs import feature_codec
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.profiling import Binned
from pgkeras.spec.profile import MISSING, UNSEEN, ColumnProfile, Histogram
from pgkeras.spec.records import damaged
from pgkeras.spec.rounding import DOWN, UP, rounded, tolerances
from pgkeras.worker.data.buffers import BufferReader

_BINS = 10
_OWN_BINS_FOR_CATEGORIES = 20
_MEASURES = 8
"""An array has at most this many histograms. A wider one has them of its norm, its sum and sums with mixed signs."""


def profile_column(feature: Feature, training: np.ndarray, held_out: np.ndarray | None) -> ColumnProfile:
    """A text's column is what its codec's `as_numbers` gives."""
    if feature.IS_CATEGORICAL:
        return ColumnProfile([_of_categories(feature, training, held_out)])
    return ColumnProfile([_of_numbers(numbers) for numbers in _measures(training)])


class BinningPass:
    def __init__(self, encoding: Encoding, columns: Sequence[ColumnProfile]) -> None:
        self._reader = BufferReader(encoding, "records")
        self._codecs = [feature_codec(feature) for feature in encoding.features]
        self._cuts = [[np.array(each.cuts) for each in column.histograms] for column in columns]
        self._counts = [[np.zeros(len(each.counts), np.int64) for each in column.histograms] for column in columns]

    def feed(self, buffer: Payload, name: str | None) -> None:
        columns = self._reader.read(buffer)
        try:
            for number, (column, nulls) in enumerate(zip(columns.features, columns.targets[0].T, strict=True)):
                self._add(number, self._codecs[number].as_numbers(column[nulls == 0]), int(nulls.sum()))
        except (ValueError, IndexError):
            raise damaged("Its profile does not fit its features.") from None

    def finish(self) -> Binned:
        return Binned([[counts.tolist() for counts in column] for column in self._counts])

    def _add(self, number: int, column: np.ndarray, nulls: int) -> None:
        feature, cuts = self._codecs[number].part, self._cuts[number]
        if feature.IS_CATEGORICAL:
            found = [_count_categories(feature, cuts[0], column)]
        else:
            found = [_count_numbers(*pair) for pair in zip(cuts, _measures(column), strict=True)]
        for total, counts in zip(self._counts[number], found, strict=True):
            total += counts
            total[MISSING] += nulls


def _of_categories(feature: Feature, training: np.ndarray, held_out: np.ndarray | None) -> Histogram:
    """The cuts are the positions of the commonest values, each of which has a bin. The others share one."""
    rows = np.bincount(training[training >= 0], minlength=len(feature.texts))
    commonest = np.argsort(-rows, kind="stable")[:_OWN_BINS_FOR_CATEGORIES]
    counts = _count_categories(feature, commonest, training).astype(float)
    if held_out is not None:  # Training rows understate how often a fresh one has a value that training lacked.
        unseen = _count_categories(feature, commonest, held_out)[UNSEEN] / (len(held_out) + 1)
        counts[UNSEEN] = max(counts[UNSEEN], round(unseen / (1 - unseen) * (len(training) - counts[UNSEEN]), 2))
    return Histogram(commonest.astype(float).tolist(), counts.tolist())


def _count_categories(feature: Feature, commonest: np.ndarray, column: np.ndarray) -> np.ndarray:
    size = len(commonest) + 3
    bins = np.full(len(feature.texts) + 1, len(commonest))
    bins[commonest.astype(np.intp)] = np.arange(len(commonest))
    bins[[*feature.unseen_positions, -1]] = size + UNSEEN
    if None in feature.texts:
        bins[feature.texts.index(None)] = size + MISSING
    return np.bincount(bins[column], minlength=size)


def _of_numbers(numbers: np.ndarray) -> Histogram:
    """The cuts are the minimum, the deciles and the maximum, rounded. A value that many rows share has a narrow bin."""
    values, rows = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if not len(values):
        return Histogram([0.0, 0.0], [0.0, 0.0, float(len(numbers))])
    deciles = np.searchsorted(np.cumsum(rows), np.arange(1, _BINS) * rows.sum() / _BINS)
    common = values[rows >= max(5, rows.sum() / _BINS / 2)].tolist()
    marks = sorted({*values[np.r_[0, deciles, -1]].tolist(), *common})
    room = dict(zip(marks, tolerances(marks), strict=True))
    inner = {rounded(mark, room[mark]) for mark in marks[1:-1] if mark not in common}
    for value in common:
        just_below = np.nextafter(value, -np.inf)
        inner |= {rounded(just_below, room[value] / 10, DOWN), rounded(value, room[value] / 10, UP)}

    def rounded_ends(low: float, high: float) -> tuple[float, float]:
        return rounded(low, room[marks[0]], DOWN), rounded(high, room[marks[-1]], UP)

    low, high = rounded_ends(marks[0], marks[-1])
    cuts = np.array([low, *sorted(cut for cut in inner if low <= cut < high), high])
    counts = _count_numbers(cuts, numbers)
    # An end value that the range of all the other rows would not hold shows how often a fresh row falls outside.
    low, high = rounded_ends(*values[[min(1, len(values) - 1), max(0, len(values) - 2)]])
    counts[UNSEEN] = int(rows[0] == 1 and marks[0] < low) + int(rows[-1] == 1 and marks[-1] > high)
    return Histogram(cuts.tolist(), counts.astype(float).tolist())


def _count_numbers(cuts: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """A number outside the first and the last cut is unseen."""
    size = len(cuts) + 1
    bins = np.searchsorted(cuts[1:-1], numbers)
    bins[(numbers < cuts[0]) | (numbers > cuts[-1])] = size + UNSEEN
    bins[np.isnan(numbers)] = size + MISSING
    return np.bincount(bins, minlength=size)


def _measures(column: np.ndarray) -> np.ndarray:
    """Return the numbers that get histograms, in the shape (measures, rows)."""
    if column.ndim == 1:
        return column[None].astype(np.float64)
    width = column.shape[1]
    if width <= _MEASURES:
        return column.T.astype(np.float64)
    # The signs do not come from numpy's generator, whose streams may change between its releases.
    mixed = np.arange(1, width + 1, dtype=np.uint64) ** 2 * np.uint64(0x9E3779B97F4A7C15)
    signs = [(mixed >> np.uint64(63 - bit) & np.uint64(1)) * 2.0 - 1 for bit in range(_MEASURES - 2)]
    sums = [np.einsum("re,e->r", column, weights) for weights in (np.ones(width), *signs)]
    sizes = np.sqrt(np.einsum("re,re->r", column, column, dtype=np.float64))
    return np.array([sizes, *sums]).astype(np.float32).astype(np.float64)  # Rounding keeps equal rows equal.
