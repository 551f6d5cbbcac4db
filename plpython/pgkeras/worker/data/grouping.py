"""The pass that finds the features whose repeated values fix the target, as a customer's id or a join's copies do."""

from __future__ import annotations

import numpy as np

from pgkeras.protocol import Payload
from pgkeras.spec.messages.grouping import LARGEST_GROUP, BeginGrouping, Grouped, Key
from pgkeras.worker.data.buffers import BufferReader

_MOST_ROWS = 30_000
_MOST_BYTES = 32 * 1024**2
_LEAST_REPEATED = 0.05
"""If a smaller share of the table's rows is in groups, they hardly change the validation metrics."""
_LEAST_EVIDENCE = 20
"""Chance alone must give this many rows of the groups another target than their neighbour's."""
_MOST_WITHIN = 0.35
_LEAST_BETWEEN = 0.25
"""These are the shares of that disagreement which may remain within groups, and must remain between them."""
_LEAST_CONTRAST = 2.5
"""Neighbouring groups differ this many times as often as a group's rows do, unlike the values of a noisy measure."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class GroupingPass:
    def __init__(self, request: BeginGrouping) -> None:
        self._reader = BufferReader(request.encoding, "records")
        self._features = len(request.encoding.features)
        self._table_rows = request.table_rows
        self._buffers: list[list[np.ndarray]] = []
        self._rows = self._bytes = 0

    def feed(self, buffer: Payload, name: str | None) -> None:
        if self._rows < _MOST_ROWS and self._bytes < _MOST_BYTES:
            fields = self._reader.fields(buffer)[: self._features + 1]
            self._buffers.append([_comparable(field[: _MOST_ROWS - self._rows]) for field in fields])
            self._rows += len(self._buffers[-1][0])
            self._bytes += len(buffer)

    def finish(self) -> Grouped:
        *features, target = (_ranks(np.concatenate(pieces)) for pieces in zip(*self._buffers, strict=True))
        whole_row = np.zeros(self._rows, np.uint64)
        for feature in features:
            whole_row = (whole_row + feature.astype(np.uint64)) * _MIXER
            whole_row ^= whole_row >> np.uint64(32)
        candidates = [([number], feature) for number, feature in enumerate(features)]
        candidates.append(([*range(self._features)], _ranks(whole_row)))
        sampled = self._rows / self._table_rows
        return Grouped([Key(key, int(each.max()) + 1) for key, each in candidates if fixes(each, target, sampled)])


def fixes(key: np.ndarray, target: np.ndarray, sampled: float) -> bool:
    """Return whether rows with the same key have the same target, while rows with neighbouring keys do not.

    The arrays hold ranks, for a share `sampled` of the table's rows in random order.
    """
    sizes = np.bincount(key)[key]
    (grouped,) = np.nonzero((sizes > 1) & (sizes <= LARGEST_GROUP * len(key)))
    if len(grouped) < max(_LEAST_EVIDENCE, _LEAST_REPEATED * sampled * len(key)):
        return False
    grouped = grouped[np.argsort(key[grouped], kind="stable")]
    by_chance = 1 - np.square(np.bincount(target[grouped]) / len(grouped)).sum()
    differs, same_key = np.diff(target[grouped]) != 0, np.diff(key[grouped]) == 0
    if by_chance * same_key.sum() < _LEAST_EVIDENCE or same_key.all():
        return False
    within, between = differs[same_key].mean(), differs[~same_key].mean()
    return bool(
        within <= _MOST_WITHIN * by_chance and between >= max(_LEAST_BETWEEN * by_chance, _LEAST_CONTRAST * within)
    )


def _comparable(field: np.ndarray) -> np.ndarray:
    """Return a copy with one sortable value for each row."""
    if field.dtype.hasobject:
        return field.copy()
    raw = field.copy().reshape(len(field), -1).view(np.uint8)
    size = raw.shape[1]
    return raw.view(f">u{size}" if size in (2, 8) else f"V{size}")[:, 0]


def _ranks(values: np.ndarray) -> np.ndarray:
    ranks: np.ndarray = np.unique(values, return_inverse=True)[1]
    return ranks
