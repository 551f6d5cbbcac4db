"""Telling apart the rows of the groups of group_by, to measure them, keep them or standardise their targets."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pgkeras.columns.worker.codecs import Measurer, target_codec
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.groups import Gathered, MeasuredGroup, MeasuredGroups
from pgkeras.worker.data.buffers import BufferReader, Columns
from pgkeras.worker.data.vectorizer import Vectorizer

Codes = tuple[int, ...]
Records = dict[Codes, list[np.ndarray]]
"""These are each group's records, in pieces that have a row for each."""


def rows_by_group(keys: Sequence[np.ndarray]) -> Iterator[tuple[Codes, np.ndarray]]:
    """Yield each group's codes with the positions of its rows, in their order. `keys` has a column for each key."""
    order = np.lexsort(keys)
    codes = np.column_stack(keys)[order].astype(np.int64)
    starts = np.r_[0, np.flatnonzero((codes[1:] != codes[:-1]).any(axis=1)) + 1]
    yield from zip(map(tuple, codes[starts].tolist()), np.split(order, starts[1:]), strict=True)


def _counted_rows(encoding: Encoding, columns: Columns) -> Iterator[tuple[Codes, np.ndarray]]:
    """Yield each group's rows, without those of weight 0."""
    for codes, rows in rows_by_group(columns.features[: len(encoding.group_keys)]):
        if len(counted := rows if columns.weights is None else rows[columns.weights[rows] > 0]):
            yield codes, counted


class GroupMeasuringPass:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._reader = BufferReader(encoding, "records")
        self._target = target_codec(encoding.targets[0])
        self._rows: Counter[Codes] = Counter()
        self._classes: dict[Codes, Counter[int]] = defaultdict(Counter)
        self._measurers: dict[Codes, Measurer | None] = defaultdict(self._target.measurer)

    def feed(self, buffer: Payload, name: str | None) -> None:
        columns = self._reader.read(buffer)
        for codes, rows in _counted_rows(self._encoding, columns):
            self._rows[codes] += len(rows)
            values = columns.targets[0][rows]
            if self._target.HOLDS_CLASS_NUMBERS:
                labels, counts = np.unique(values, return_counts=True)
                self._classes[codes].update(dict(zip(labels.tolist(), counts.tolist(), strict=True)))
            elif self._target.scales is not None and (measurer := self._measurers[codes]):
                measurer.add(values)

    def finish(self) -> MeasuredGroups:
        reports = {codes: measurer.report() for codes, measurer in self._measurers.items() if measurer}
        return MeasuredGroups(
            [
                MeasuredGroup([*codes], rows, sorted(map(list, self._classes[codes].items())), reports.get(codes))
                for codes, rows in self._rows.items()
            ]
        )


class GatheringPass:
    def __init__(self, encoding: Encoding, gathered: Records) -> None:
        self._encoding = encoding
        self._reader = BufferReader(encoding, "records")
        self._gathered = gathered

    def feed(self, buffer: Payload, name: str | None) -> None:
        columns, varying = self._reader.read(buffer), self._reader.varying
        if varying.codecs:
            records = varying.split(bytes(buffer))
        else:
            records = np.frombuffer(buffer, np.uint8).reshape(len(columns), -1)
        for codes, rows in _counted_rows(self._encoding, columns):
            self._gathered.setdefault(codes, []).append(records[rows])

    def finish(self) -> Gathered:
        return Gathered()


def as_buffers(pieces: Sequence[np.ndarray], buffer_rows: int) -> list[bytes]:
    """Cut a group's records into buffers, which then do not depend on the other groups of its batch."""
    records = np.concatenate(pieces)
    cut = (records[start : start + buffer_rows] for start in range(0, len(records), buffer_rows))
    return [b"".join(each.ravel().tolist()) if each.dtype.hasobject else each.tobytes() for each in cut]


class Standardiser:
    """This gives each group's targets the mean and the scale of all the rows, so that one network can learn them all.

    It drops each group's outliers, and the rows of the groups that have no scale of their own.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._codecs: dict[Codes, Any] = {
            tuple(group.codes): target_codec(group.target) for group in encoding.groups if group.target
        }

    def __call__(self, vectorizer: Vectorizer, columns: Columns, buffer: Payload) -> Columns:
        shared: Any = vectorizer.targets[0]
        (values,) = columns.targets
        truths, kept = np.zeros((len(values), len(shared.scales))), np.zeros(len(values), bool)
        for codes, rows in rows_by_group(columns.features[: len(self._encoding.group_keys)]):
            if codec := self._codecs.get(codes):
                truths[rows] = codec.truths(values[rows])
                inliers = codec.inliers(truths[rows])
                kept[rows] = True if inliers is None else inliers
        kept[0] |= not kept.any()  # A pass needs a row in every buffer.
        standardised = (truths * shared.scales + shared.means).reshape(values.shape)
        return Columns(columns.features, [standardised], columns.scaled, columns.extras).taken(kept)
