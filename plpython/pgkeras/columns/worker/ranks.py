"""The area under the ROC curve, from counts that add up across shards in bounded memory."""

from __future__ import annotations

from typing import Any

import numpy as np

_MAX_SCORES = 50_000


class ScoreCounts:
    """Negative and positive rows for each distinct score. Exact until there are too many; then near scores merge."""

    def __init__(self) -> None:
        self._dropped_bits = 0
        self._keys = np.empty(0, np.int64)
        self._counts = np.empty((2, 0), np.int64)

    def add(self, scores: np.ndarray, positive: np.ndarray) -> None:
        # The bits of a float that is not negative sort as it does. Those above a half count down from 1, as finely.
        clipped = np.clip(scores, 0, 1).astype(np.float32)
        near_end = np.abs(np.minimum(clipped, 1 - clipped)).view(np.int32).astype(np.int64)
        self.merge([0, np.where(clipped > 0.5, 2**31 - near_end, near_end), [~positive, positive]])

    def merge(self, other: list[Any]) -> None:
        dropped, keys, counts = other
        most = max(dropped, self._dropped_bits)
        keys = np.concatenate(
            [self._keys >> (most - self._dropped_bits), np.asarray(keys, np.int64) >> (most - dropped)]
        )
        counts = np.hstack([self._counts, np.asarray(counts, np.int64)])
        while len(np.unique(keys)) > _MAX_SCORES:
            keys, most = keys >> 1, most + 1
        self._keys, positions = np.unique(keys, return_inverse=True)
        self._counts = np.array([np.bincount(positions, row, len(self._keys)) for row in counts], np.int64)
        self._dropped_bits = most

    def to_json(self) -> list[Any]:
        return [self._dropped_bits, self._keys.tolist(), self._counts.tolist()]

    def area(self) -> float:
        negatives, positives = self._counts.astype(np.float64)
        beaten = np.cumsum(negatives) - negatives / 2
        return float(positives @ beaten / (positives.sum() * negatives.sum()))
