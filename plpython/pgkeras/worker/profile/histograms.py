"""Counting a feature's values in bins that the training rows chose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.spec import Feature
from pgkeras.columns.worker.codecs import FeatureCodec, feature_codec
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.profiling import Binned
from pgkeras.spec.profile import MISSING, UNSEEN, ColumnProfile, Histogram
from pgkeras.spec.rounding import DOWN, UP, rounded, tolerances
from pgkeras.spec.serialiser import damaged
from pgkeras.worker.data.buffers import BufferReader

_BINS = 10
_RARE_ROWS = 2
"""A value that has this many rows or fewer might have been left out of the vocabulary."""
_MEASURES = 8
"""An array has at most this many histograms. A wider one has them of its norm, its sum and sums with mixed signs."""


def profile_column(
    feature: Feature, training: np.ndarray, held_out: np.ndarray | None, is_sample: bool = True
) -> ColumnProfile:
    """Make a feature's histograms.

    A text's column is what `as_numbers` gives. `is_sample` is false if these are all rows.
    """
    codec = feature_codec(feature)
    histograms = [] if feature.IS_CATEGORICAL else [_of_numbers(numbers) for numbers in _measures(training)]
    counts = _count_values(codec, training)
    if counts is not None:
        histograms.append(_of_values(counts, None if held_out is None else _count_values(codec, held_out), is_sample))
    return ColumnProfile(histograms)


class BinningPass:
    def __init__(self, encoding: Encoding, columns: Sequence[ColumnProfile]) -> None:
        self._reader = BufferReader(encoding, "records")
        self._codecs = [feature_codec(feature) for feature in encoding.features]
        self._histograms = [column.histograms for column in columns]
        self._counts = [[np.zeros(len(each.counts), np.int64) for each in column.histograms] for column in columns]

    def feed(self, buffer: Payload, name: str | None) -> None:
        columns = self._reader.read(buffer)
        try:
            for number, (column, nulls) in enumerate(zip(columns.features, columns.targets[0].T, strict=True)):
                self._add(number, self._codecs[number].as_numbers(column[nulls == 0]), int(nulls.sum()))
        except (ValueError, IndexError, TypeError):
            raise damaged("Its profile does not fit its features.") from None

    def finish(self) -> Binned:
        return Binned([[counts.tolist() for counts in column] for column in self._counts])

    def _add(self, number: int, column: np.ndarray, nulls: int) -> None:
        codec, histograms = self._codecs[number], self._histograms[number]
        each_cuts = [np.array(each.cuts) for each in histograms if not each.by_value]
        found: list[Any]
        if codec.part.IS_CATEGORICAL:
            found = [_count_categories(codec.part, cuts, column) for cuts in each_cuts]
        else:
            found = [_count_numbers(*pair) for pair in zip(each_cuts, _measures(column), strict=True)]
        found += [_count_values(codec, column) for each in histograms if each.by_value]
        for total, counts in zip(self._counts[number], found, strict=True):
            total += counts
            total[MISSING] += nulls


def _of_values(training: np.ndarray, held_out: np.ndarray | None, is_sample: bool) -> Histogram:
    """Make a histogram by value.

    Training understates how often a new row has an unseen value, so that count is raised.
    """
    counts, rows = training.astype(float), training.sum()
    if held_out is not None:
        unseen = held_out[UNSEEN] / (held_out.sum() + 1)
    else:  # This is the leave-one-out estimate: without one of its rows, a value of the rarest sort would be unseen.
        known = training[:UNSEEN]
        rarest = known[known > 0].min(initial=_RARE_ROWS)
        unseen = 0 if is_sample else (training[UNSEEN] + known[known == rarest].sum()) / (rows + 1)
    counts[UNSEEN] = max(counts[UNSEEN], round(unseen / (1 - unseen) * (rows - counts[UNSEEN]), 2))
    return Histogram([], counts.tolist(), by_value=True)


def _count_values(codec: FeatureCodec[Any], column: np.ndarray) -> np.ndarray | None:
    """Count the rows of each category or id. The result is None for a feature that has neither."""
    feature = codec.part
    if feature.IS_CATEGORICAL:
        return _count_categories(feature, np.arange(len(feature.texts)), column)
    counts = codec.id_counts(column)
    return None if counts is None else np.append(counts, np.isnan(column).sum())


def _count_categories(feature: Feature, commonest: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Count the categories. Those at the positions `commonest` each have a bin, and the others share one."""
    size = len(commonest) + 3
    bins = np.full(len(feature.texts) + 1, len(commonest))
    bins[commonest.astype(np.intp)] = np.arange(len(commonest))
    bins[[*feature.unseen_positions, -1]] = size + UNSEEN
    if None in feature.texts:
        bins[feature.texts.index(None)] = size + MISSING
    return np.bincount(bins[column], minlength=size)


def _of_numbers(numbers: np.ndarray) -> Histogram:
    """Make a histogram whose cuts are the rounded minimum, deciles and maximum.

    A very common value has a narrow bin.
    """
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
    """Count the numbers in bins. A number outside the first and the last cut is unseen."""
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
