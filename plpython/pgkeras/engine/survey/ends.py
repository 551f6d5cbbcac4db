"""What lies at the two ends of a regression target's range: an outlier, a point mass at a bound, or neither."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pgkeras.columns.spec import Bounds
from pgkeras.db.session import Session
from pgkeras.db.spelling import number_sql
from pgkeras.engine.survey.spread import OUTLIER_GAP, Outliers

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source

Point = tuple[float, float]
"""A point is a value and the number of rows that have it."""

_MARKER = re.compile(r"(\d)\1{2,}|9{2,}\d?|32767|32768|65535|214748364[78]|4294967295")
_MOST_MARKED = 0.1
_ABSURD_GAP = 10_000
"""Any repeated value is a sentinel if this many ranges of the other values lie between it and them."""
_NO_VALUE = (-1, -9)
_NEAR_GAP = 1
"""A sentinel with the wrong sign, such as -99 among ages, needs only this many ranges between it and the others."""
_LEAST_PILE_SHARE = 0.01
_LEAST_PILE_ROWS = 10
_PILE_HEIGHT = 3
"""A point mass has this many times the rows of the next value, unless it is at the natural end of a share."""


def end_points(session: Session, source: Source, extent: Bounds) -> list[list[float]]:
    """Return the table's least and greatest value with their rows, and the value next to each as one row."""
    value, (low, high) = number_sql(source.target), (f"'{end!r}'::float8" for end in (extent.low, extent.high))
    (found,) = session.rows(
        f"""SELECT count(CASE WHEN {value} = {low} THEN 1 END) AS at_low,
                   count(CASE WHEN {value} = {high} THEN 1 END) AS at_high,
                   min(nullif({value}, {low})) AS above_low, max(nullif({value}, {high})) AS below_high
            {source.labelled}"""
    )
    neighbours = [[found[name], 1.0] for name in ("above_low", "below_high") if found[name] is not None]
    return [[extent.low, found["at_low"]], *neighbours, [extent.high, found["at_high"]]]


def with_ends(points: Sequence[Point], ends: Sequence[Sequence[float]]) -> list[Point]:
    """Complete the training rows' points with the whole table's `end_points`, which validation rows may have."""
    rows = dict(points)
    for value, count in ends:
        rows[value] = max(count, rows.get(value, 0))
    return sorted(rows.items())


def split_outliers(points: Sequence[Point]) -> tuple[Sequence[Point], Outliers | None, Bounds | None]:
    """Return the points without outliers, the outliers, and bounds that exclude them.

    An outlier is a lone value or a repeated marker, far from all the others. Several different large values are a tail.
    """
    for below, above in ((2, 2), (1, 2), (2, 1), (1, 1), (0, 2), (2, 0), (0, 1), (1, 0)):
        rest = points[below : len(points) - above]
        if len(rest) < 2 or below + above >= len(points):
            continue
        usual, rows = Bounds(rest[0][0], rest[-1][0]), sum(rows for _, rows in points)
        lows, highs = points[:below], points[len(points) - above :]
        if _are_outliers(lows, usual, rows) and _are_outliers(highs, usual, rows):
            found = Outliers(points[-1 if above else 0][0], usual, is_rare=True)
            kept, far = found.rounded_rest, sys.float_info.max
            gap = min(_gap(value, usual) for value, _ in [*lows, *highs])
            reach = (OUTLIER_GAP if gap >= OUTLIER_GAP else _NEAR_GAP) / 2 * (kept.high - kept.low)
            return rest, found, Bounds(kept.low - reach if below else -far, kept.high + reach if above else far)
    return points, None, None


def piles(points: Sequence[Point]) -> tuple[float | None, float | None]:
    """Return the least and the greatest value, each only if rows pile up at it."""
    if len(points) < 2:
        return None, None
    least = max(_LEAST_PILE_ROWS, _LEAST_PILE_SHARE * sum(rows for _, rows in points))
    natural = (0, 1, 100) if points[0][0] >= 0 else (0,)

    def pile(end: Point, neighbour: Point, natural_ends: Sequence[float]) -> float | None:
        value, rows = end
        return value if rows >= least and (value in natural_ends or rows >= _PILE_HEIGHT * neighbour[1]) else None

    return pile(points[0], points[1], (0,)), pile(points[-1], points[-2], natural)


def _gap(value: float, usual: Bounds) -> float:
    """Return how many usual ranges lie between the value and that range."""
    return max(usual.low - value, value - usual.high) / (usual.high - usual.low)


def _are_outliers(points: Sequence[Point], usual: Bounds, all_rows: float) -> bool:
    """Return whether the points, which lie on one side of the usual range, are outliers. No points count as true."""
    for value, rows in points:
        gap = _gap(value, usual)
        is_lone = rows == 1 and len(points) == 1
        changes_sign = value < 0 <= usual.low or usual.high <= 0 < value
        is_written_as_marker = _MARKER.fullmatch(re.sub(r"\D", "", f"{value:.15g}")) is not None
        is_marker = is_written_as_marker or (rows > 1 and (gap >= _ABSURD_GAP or (changes_sign and value in _NO_VALUE)))
        if gap < (_NEAR_GAP if is_marker and changes_sign else OUTLIER_GAP) or not (
            is_lone or (is_marker and rows <= _MOST_MARKED * all_rows)
        ):
            return False
    return True
