"""Whether a column's values are too many to be categories."""

from __future__ import annotations

FEW_VALUES = 20


def is_nearly_unique(distinct: int, rows: int) -> bool:
    return distinct > FEW_VALUES and distinct > 0.9 * rows
