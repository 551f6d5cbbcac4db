"""Telling whether a target's whole numbers name classes, or count or measure something."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

from pgkeras import limits
from pgkeras.columns.backend.kinds import is_named_like_a_key
from pgkeras.db import catalog
from pgkeras.db.session import Session
from pgkeras.engine.survey.scans import FEW_VALUES

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_KINDS = {"account", "acct", "category", "class", "cluster", "diagnosis", "kind", "segment", "species", "type"}
"""These words name classes however many there are. The next ones do so for a few values."""
_FEW_KINDS = {
    *("band", "bin", "bucket", "digit", "grade", "group", "label", "level", "mode", "outcome", "priority", "quality"),
    *("rating", "reason", "series", "severity", "stage", "stars", "state", "status", "tier"),
}
_COUNTS = {
    *("amount", "children", "cnt", "count", "demand", "freq", "frequency", "n", "nb", "num", "people", "per", "qty"),
    *("quantity", "sold", "sum", "total"),
}
_LEAST_ROWS_IN_CLASS = 1.5
_LEAST_ROWS_IN_ONE_OF_MANY = 5
_LEAST_COUNTED_VALUES = 4
_THIN_TAIL = 0.25
_STANDARD_ERRORS = 3


def names_classes(session: Session, source: Source, rows: int) -> bool:
    """Decide by the column's constraints, then by its name, and then by how often each of its values occurs."""
    column = source.target
    if is_named_like_a_key(column.name) or catalog.is_foreign_key(session, source.relation, column.name):
        return True
    words = [word.lower() for word in _WORD.findall(column.name)] or [""]
    last, has_count_word = words[-1], bool(_COUNTS.intersection(words)) or words[:2] in (["number", "of"], ["no", "of"])
    if last in _KINDS and not has_count_word:
        counts = _value_counts(session, source, limits.MAX_CLASSES)
        if FEW_VALUES < len(counts) <= min(limits.MAX_CLASSES, rows / _LEAST_ROWS_IN_ONE_OF_MANY):
            return True
    counts = few_repeated_values(session, source, rows)
    if len(counts) <= 2:
        return bool(counts)
    if last in _KINDS | _FEW_KINDS and words[0] not in _COUNTS:
        return True
    is_plural = any(re.fullmatch(r".+[^isu]s", word) for word in words)
    return not (has_count_word or is_plural or is_spread_like_a_count(counts))


def few_repeated_values(session: Session, source: Source, rows: int) -> dict[float, int]:
    """Return the rows of each value, or nothing unless the values are few, whole and repeated."""
    counts = _value_counts(session, source, FEW_VALUES)
    are_few = len(counts) <= min(FEW_VALUES, rows / _LEAST_ROWS_IN_CLASS)
    return counts if are_few and all(value.is_integer() for value in counts) else {}


def is_spread_like_a_count(counts: Mapping[float, int]) -> bool:
    """Return whether the values look like a count.

    A count starts near 0, has one peak besides any at 0, and thins out.
    """
    low, high = min(counts), max(counts)
    starts_near_zero = 0 <= low <= (1 if len(counts) < FEW_VALUES / 2 else high / 4)
    if len(counts) < _LEAST_COUNTED_VALUES or not starts_near_zero or high - low > 2 * len(counts):
        return False
    rows = [counts.get(value, 0) for value in range(max(1, int(low)), int(high) + 1)]
    peak = rows.index(max(rows))
    for slope in rows[peak:], rows[peak::-1]:
        if any(
            after - before > _STANDARD_ERRORS * math.sqrt(before + after) for before, after in zip(slope, slope[1:])
        ):
            return False
    return rows[-1] <= _THIN_TAIL * rows[peak]


def _value_counts(session: Session, source: Source, most: int) -> dict[float, int]:
    """Return the rows of each value, for up to one value more than `most`."""
    query = f"SELECT {source.target.sql}::float8 AS value, count(*) AS total {source.labelled} GROUP BY 1"
    return {row["value"]: row["total"] for row in session.rows(f"{query} LIMIT {most + 1}")}
