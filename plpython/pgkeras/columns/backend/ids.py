"""Which of a column's values are common enough for an embedding of their own."""

from __future__ import annotations

from pgkeras import limits
from pgkeras.engine.profile.survey import Census

_LEAST_ROWS = 5


def least_rows(values: int) -> int:
    """The rows that a value needs, in a column of so many. Among a few values, even the rarest is worth having."""
    return 1 if values <= limits.MAX_CATEGORIES else _LEAST_ROWS


def common_values(census: Census) -> list[str | None]:
    """The commonest first."""
    least = least_rows(census.distinct)
    return [value for value, rows in census.counts.items() if rows >= least][: limits.MAX_EMBEDDINGS]


def do_repeat(census: Census, rows: int) -> bool:
    """Whether most rows have a value that several others share."""
    repeated = sum(count for value, count in census.counts.items() if value is not None and count >= _LEAST_ROWS)
    return 2 * repeated >= rows - census.nulls
