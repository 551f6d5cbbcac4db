"""How a column's numbers are spread over the training rows, from what each shard's worker reports."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pgkeras.spec.columns.base import Bounds

_TAIL = 0.1
"""The share of the rows, at each end, that can be wild."""
_WILD_GAP = 10
"""A value is wild if this many ranges of the other values lie between it and them."""


def pooled(groups: Sequence[Sequence[float]]) -> tuple[float, float]:
    """The mean and the standard deviation of groups given as (count, mean, standard deviation), without overflow."""
    if not groups:
        return 0.0, 0.0
    total, origin = sum(count for count, _, _ in groups), groups[0][1]
    mean = origin + math.fsum(count / total * (centre - origin) for count, centre, _ in groups)
    terms = [math.sqrt(count / total) * math.hypot(own, centre - mean) for count, centre, own in groups]
    return mean, math.hypot(*terms)


class Spread:
    """A report has `moments` for each buffer, and `points`: some values, each with the rows that it stands for."""

    def __init__(self, reports: Iterable[Mapping[str, Any]]) -> None:
        self._moments: list[Sequence[float]] = []
        points: list[list[float]] = []
        for report in reports:
            self._moments += report["moments"]
            points += report["points"]
        points = sorted(points) or [[0.0, 1]]
        self._values = [value for value, _ in points]
        self._rows = [rows for _, rows in points]
        self._rows_so_far = list(itertools.accumulate(self._rows))
        self.low, self.high = self._values[0], self._values[-1]
        self.tame = self._tame_range()

    def quantile(self, share: float) -> float:
        return self._values[self._position(share)]

    @property
    def wild_value(self) -> float | None:
        """The wildest, if any is."""
        below, above = self.tame.low - self.low, self.high - self.tame.high
        return None if not (below or above) else self.low if below > above else self.high

    @property
    def bounds(self) -> Bounds | None:
        """If there are wild values: limits that leave them beyond the others, but near."""
        if self.wild_value is None:
            return None
        reach = self.tame.high - self.tame.low
        return Bounds(self.tame.low - reach, self.tame.high + reach)

    def mean_and_scale(self, bounds: Bounds | None = None) -> tuple[float, float]:
        """Exact without `bounds`. The scale is the standard deviation, or 1 for a constant."""
        groups = self._moments
        if bounds:
            groups = [
                (rows, min(max(value, bounds.low), bounds.high), 0) for value, rows in zip(self._values, self._rows)
            ]
        mean, deviation = pooled(groups)
        return mean, deviation or 1.0

    def _position(self, share: float) -> int:
        return min(bisect.bisect_left(self._rows_so_far, share * self._rows_so_far[-1]), len(self._values) - 1)

    def _tame_range(self) -> Bounds:
        """Grows from the middle of the values, by the nearer neighbour, until it meets a gap on both sides."""
        values = self._values
        first, last = self._position(_TAIL), self._position(1 - _TAIL)
        mostly_constant = values[first] == values[last]  # Then the rare values are all that the column has to say.
        while not mostly_constant:
            below = values[first] - values[first - 1] if first else math.inf
            above = values[last + 1] - values[last] if last + 1 < len(values) else math.inf
            if min(below, above) >= _WILD_GAP * (values[last] - values[first]):
                return Bounds(values[first], values[last])
            first, last = (first - 1, last) if below < above else (first, last + 1)
        return Bounds(self.low, self.high)
