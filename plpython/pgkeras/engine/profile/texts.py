"""What a column's texts look like: nearly unique values, or twins that differ in case."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable

from pgkeras.db.catalog import Column
from pgkeras.db.session import Session

FEW_VALUES = 20


def is_nearly_unique(distinct: int, rows: int) -> bool:
    return distinct > FEW_VALUES and distinct > 0.9 * rows


def note_near_twins(session: Session, column: Column, values: Iterable[str | None]) -> None:
    texts = sorted(value for value in values if value is not None)
    folded = Counter(map(_folded, texts))
    twin = next((key for key, count in folded.items() if count > 1), None)
    if twin is not None:
        examples = " and ".join(f"'{text}'" for text in texts if _folded(text) == twin)
        session.notice(
            f'column "{column.name}" has values that differ only in case, outer spaces or Unicode form '
            f"({examples}); they are kept apart, unless a view joins them, as lower(trim({column.sql})) can"
        )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()
