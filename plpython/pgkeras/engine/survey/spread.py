"""How a column's numbers are spread over the training rows, from what each shard's worker reports."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from pgkeras.columns.spec import Bounds
from pgkeras.spec.rounding import FEW_ROWS, rounded, rounded_edges, rounded_range, two_digits

_TAILS = (0.1, 0.01)
"""Up to this share of the rows at each end can be outliers. The second share applies if the rest are all equal."""
OUTLIER_GAP = 10
"""A value is an outlier if this many ranges of the other values lie between it and them."""
_RARE_SHARE = 0.01
_FINEST_STEPS = 64


@dataclass(frozen=True)
class Outliers:
    """Values far outside the rest: rare ones such as typing errors, or a sentinel such as 9999-12-31."""

    example: float
    rest: Bounds
    is_rare: bool

    @property
    def rounded_rest(self) -> Bounds:
        """Return the rounded range of the other values.

        A model stores only rounded ranges, which reveal no row's value.
        """
        return Bounds(*rounded_range(self.rest.low, self.rest.high))

    @property
    def bounds(self) -> Bounds:
        """Return clipping limits that keep the outliers beyond the other values, but near them."""
        rest = self.rounded_rest
        reach = rest.high - rest.low
        return Bounds(rest.low - reach, rest.high + reach)

    @property
    def halfway(self) -> Bounds:
        """Return the range of the other values, stretched about half of the way to the farthest outlier."""
        rest = self.rounded_rest
        below, above = max(0.0, rest.low / 2 - self.example / 2), max(0.0, self.example / 2 - rest.high / 2)
        return Bounds(rest.low - rounded(below, below), rest.high + rounded(above, above))

    def text(self, column: str, is_time: bool = False) -> str:
        example, low, high = (_shown(value, is_time) for value in (self.example, self.rest.low, self.rest.high))
        return f'column "{column}" has a few values, such as {example}, far outside the rest ({low} to {high})'


def pooled(groups: Sequence[Sequence[float]]) -> tuple[float, float]:
    """Return the mean and the standard deviation of some groups, without overflow.

    Each group is given as (count, mean, standard deviation).
    """
    if not groups:
        return 0.0, 0.0
    total, origin = sum(count for count, _, _ in groups), groups[0][1]
    mean = origin + math.fsum(count / total * (centre - origin) for count, centre, _ in groups)
    terms = [math.sqrt(count / total) * math.hypot(own, centre - mean) for count, centre, own in groups]
    return mean, math.hypot(*terms)


class Spread:
    """A column's distribution. A report has `moments` for each buffer, and `points`: values with their row counts.

    `extent` has the ends of the whole table, since an outlier among the validation rows would decide their loss.
    """

    def __init__(self, reports: Iterable[Mapping[str, Any]], extent: Bounds | None = None) -> None:
        self._moments: list[Sequence[float]] = []
        points: list[list[float]] = []
        for report in reports:
            self._moments += report["moments"]
            points += report["points"]
        points = sorted(points) or [[0.0, 1]]
        self._values = [value for value, _ in points]
        self._rows = [rows for _, rows in points]
        self._rows_so_far = list(itertools.accumulate(self._rows))
        self.outliers = self._find_outliers(extent or Bounds(self._values[0], self._values[-1]))

    @property
    def points(self) -> list[tuple[float, float]]:
        """Return distinct values in rising order, each with the rows that it stands for.

        Those near the ends are exact.
        """
        runs = itertools.groupby(zip(self._values, self._rows), key=lambda point: point[0])
        return [(value, sum(rows for _, rows in run)) for value, run in runs]

    def quantile(self, share: float) -> float:
        return self._values[self._position(share)]

    def mean_and_scale(self, bounds: Bounds | None = None, drop: bool = False) -> tuple[float, float]:
        """Return the mean and the standard deviation, if not 0. Values beyond `bounds` are dropped, or else clipped."""
        groups = self._moments
        if bounds and (self._values[0] < bounds.low or self._values[-1] > bounds.high):
            groups = []
            for value, rows in zip(self._values, self._rows):
                nearest = min(max(value, bounds.low), bounds.high)
                groups += [] if drop and nearest != value else [(rows, nearest, 0)]
        mean, deviation = pooled(groups)
        return self._rounded(mean, deviation) if self._has_few_rows else (mean, deviation or 1.0)

    def median_and_scale(self) -> tuple[float, float]:
        """Return the median and the interquartile range, which is raised to a sixth of the range of the middle 98%."""
        low, lower, median, upper, high = (
            self._clipped(self.quantile(share)) for share in (0.01, 0.25, 0.5, 0.75, 0.99)
        )
        whole_range = (
            self._clipped(self._values[-1]) / 2 - self._clipped(self._values[0]) / 2
        )  # The values are halved so that their difference cannot overflow.
        return self._rounded(median, max(upper - lower, high / 6 - low / 6) or whole_range)

    def knots(self, most: int) -> list[float]:
        """Return rounded values with equal shares of the rows between them.

        A very common value takes only one place.
        """
        knots = sorted({self._clipped(value) for value in self._values})
        if len(knots) <= most:
            return rounded_edges(knots)
        for steps in range(most - 1, _FINEST_STEPS):
            finer = sorted({self._clipped(self.quantile(step / steps)) for step in range(steps + 1)})
            if len(finer) <= most:
                knots = finer
            if len(finer) >= most:
                break
        return rounded_edges(knots)

    @property
    def _has_few_rows(self) -> bool:
        return self._rows_so_far[-1] < FEW_ROWS

    def _rounded(self, centre: float, spread: float) -> tuple[float, float]:
        """Round a centre and a scale. A lone value's scale is a tenth of its size, so that it keeps two digits."""
        if not spread and self._has_few_rows and centre:
            return two_digits(centre), two_digits(abs(centre) / 10)
        scale = two_digits(spread) or 1.0
        return rounded(centre, scale / 10), scale

    def _clipped(self, value: float) -> float:
        return min(max(value, self.outliers.rest.low), self.outliers.rest.high) if self.outliers else value

    def _position(self, share: float) -> int:
        return min(bisect.bisect_left(self._rows_so_far, share * self._rows_so_far[-1]), len(self._values) - 1)

    def _find_outliers(self, extent: Bounds) -> Outliers | None:
        rest = self._inlier_range()
        below, above = rest.low - extent.low, extent.high - rest.high
        if rest.low == rest.high or max(below, above) < OUTLIER_GAP * (rest.high - rest.low):
            return None
        outside = [(value, rows) for value, rows in zip(self._values, self._rows) if not rest.low <= value <= rest.high]
        is_rare = sum(rows for _, rows in outside) <= max(1, _RARE_SHARE * self._rows_so_far[-1])
        # Many different values far out are a part of the data, and no outliers.
        if not is_rare and len({value for value, _ in outside}) > 2:
            return None
        return Outliers(extent.low if below > above else extent.high, rest, is_rare)

    def _inlier_range(self) -> Bounds:
        """Grow a range from the middle of the values, by the nearer neighbour, until it meets a gap on both sides."""
        values = self._values
        for tail in _TAILS:
            first, last = self._position(tail), self._position(1 - tail)
            if values[first] < values[last]:
                break
        while True:
            below = values[first] - values[first - 1] if first else math.inf
            above = values[last + 1] - values[last] if last + 1 < len(values) else math.inf
            if min(below, above) >= OUTLIER_GAP * (values[last] - values[first]):
                return Bounds(values[first], values[last])
            first, last = (first - 1, last) if below < above else (first, last + 1)


def _shown(value: float, is_time: bool) -> str:
    if not is_time:
        return f"{value:.15g}" if value == round(value) else f"{value:.6g}"
    try:
        return (datetime(1970, 1, 1) + timedelta(seconds=value)).date().isoformat()
    except OverflowError:
        return "a date outside the years 1 to 9999"
