"""What one shard's training rows tell of the terms of a text column."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any

import numpy as np

_INDICATORS = 8
_BUCKETS = 2**20
"""Terms whose hashes agree modulo this share their counts by target, which bounds the memory."""


class TermMeasurer:
    """A measurer that counts the texts with each term, and reports the `most` commonest.

    Every hash is below `limit`.
    """

    def __init__(self, hashes: Callable[[str], np.ndarray], limit: int, most: int) -> None:
        self._hashes = hashes
        self._most = most
        self._texts = 0
        self._counts = np.zeros(limit, np.uint32)

    def add(self, column: np.ndarray) -> None:
        for text in column:
            self._count(text)

    def report(self) -> dict[str, Any]:
        commonest = self._commonest()
        pairs = np.column_stack([commonest, self._counts[commonest]]).astype("<u4")
        return {"texts": self._texts, "terms": base64.b64encode(pairs.tobytes()).decode()}

    def _count(self, text: str) -> np.ndarray:
        hashes = self._hashes(text)
        self._counts[hashes] += 1  # numpy adds 1 only once to an index that repeats.
        self._texts += bool(len(hashes))
        return hashes

    def _commonest(self) -> np.ndarray:
        seen = np.flatnonzero(self._counts)
        return seen[np.argsort(~self._counts[seen], kind="stable")[: self._most]]


class TermScorer(TermMeasurer):
    """A measurer that also scores each term by the likelihood ratio (G) test of its independence from the target."""

    def __init__(self, hashes: Callable[[str], np.ndarray], limit: int, most: int) -> None:
        super().__init__(hashes, limit, most)
        # In both arrays, the first column counts all the texts, and each other those with one indicator.
        self._totals = np.zeros(1 + _INDICATORS, np.uint32)
        self._with_term = np.zeros((_BUCKETS, 1 + _INDICATORS), np.uint32)

    def add_with_target(self, column: np.ndarray, target: np.ndarray) -> None:
        for text, indicators in zip(column, _indicators(target), strict=True):
            if len(hashes := self._count(text)):
                self._with_term[hashes % _BUCKETS] += indicators
                self._totals += indicators

    def report(self) -> dict[str, Any]:
        counts, totals = self._with_term[self._commonest() % _BUCKETS].astype(float), self._totals.astype(float)
        gain = _log_likelihood(counts) + _log_likelihood(totals - counts) - _log_likelihood(totals[None])
        scores = (2 * gain.max(axis=1)).round(2).astype("<f4")
        return {**super().report(), "scores": base64.b64encode(scores.tobytes()).decode()}


def _indicators(target: np.ndarray) -> np.ndarray:
    """Describe each row's target by a 1 and some flags: its class, the quantiles that it passes, or its elements."""
    flags = np.zeros((len(target), 1 + _INDICATORS), np.uint32)
    flags[:, 0] = 1
    if target.ndim > 1:  # A rare label passes its median, and so shows, even where it shares a flag.
        for place, is_high in enumerate((target > np.median(target, axis=0)).T):
            flags[:, 1 + place % _INDICATORS] |= is_high
    elif target.dtype.kind == "f":
        flags[:, 1:] = target[:, None] > np.quantile(target, np.linspace(0, 1, _INDICATORS + 1)[:-1])
    else:
        flags[np.arange(len(target)), 1 + target % _INDICATORS] = 1
    return flags


def _log_likelihood(counts: np.ndarray) -> np.ndarray:
    """Return the binomial log-likelihood of each flag at its own rate. The first column has the numbers of rows."""
    rows, flagged = counts[:, :1], counts[:, 1:]
    return np.asarray(
        sum(each * np.log(np.maximum(each, 1) / np.maximum(rows, 1)) for each in (flagged, rows - flagged))
    )
