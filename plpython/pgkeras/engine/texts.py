"""What a column's commonest texts are, and whether they are numbers or dates that were loaded as text."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from pgkeras import limits
from pgkeras.db.catalog import Column
from pgkeras.db.names import shown
from pgkeras.db.session import Session
from pgkeras.engine.source import Source

FEW_VALUES = 20

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "?", "-", "--", ".", "missing", "unknown"}
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_DRESSED_NUMBER = re.compile(r"[-+(−]?[$€£¥]?\s?-?\d[\d,.'\s]*[$€£¥%]?\)?")  # noqa: RUF001
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?)([ T]\d.*)?")


def commonest(session: Session, source: Source, text_sql: str, most: int) -> dict[str | None, int]:
    """Up to `most` values with their counts. Ties go by code point, whatever the collation or the encoding."""
    rows = session.rows(
        f"""SELECT left(value, {limits.MAX_LABEL_CHARACTERS + 1}) AS value, total
            FROM (SELECT {text_sql} AS value, count(*) AS total {source.labelled} GROUP BY 1) counted
            ORDER BY total DESC, convert_to(left(counted.value, {limits.MAX_LABEL_CHARACTERS + 1}), 'UTF8')
            LIMIT {most}"""
    )
    return {row["value"]: row["total"] for row in rows}


def is_nearly_unique(distinct: int, rows: int) -> bool:
    return distinct > FEW_VALUES and distinct > 0.9 * rows


def disguise(column: Column, values: Iterable[str | None]) -> tuple[str, str] | None:
    """If the texts are really `numbers` or `dates`: that word, and the cast that reads them."""
    if column.base not in ("text", "varchar", "bpchar"):
        return None
    texts = {value.strip() for value in values if value is not None}
    real = [text for text in texts if text.lower() not in _MISSING]
    for kind, pattern, sql_type in (
        ("numbers", _PLAIN_NUMBER, "float8"),
        ("dates", _DATE, "timestamp"),
        ("numbers", _DRESSED_NUMBER, None),
    ):
        others = texts - {text for text in real if pattern.fullmatch(text)}
        if real and len(others.intersection(real)) <= 0.05 * len(real):
            cleaned = f"trim({shown(column.name)})"
            for marker in sorted(others)[:5]:
                cleaned = "nullif({}, '{}')".format(cleaned, marker[:40].replace("'", "''"))
            if sql_type is None:
                return kind, (
                    f"regexp_replace({cleaned}, '[^-0-9.]', '', 'g')::float8, or with a decimal comma "
                    f"replace(regexp_replace({cleaned}, '[^-0-9,]', '', 'g'), ',', '.')::float8"
                )
            return kind, f"{cleaned}::{sql_type}"
    return None


def note_near_twins(session: Session, column: Column, values: Iterable[str | None]) -> None:
    texts = sorted(value for value in values if value is not None)
    folded = Counter(text.strip().casefold() for text in texts)
    twin = next((key for key, count in folded.items() if count > 1), None)
    if twin is not None:
        examples = " and ".join(f"'{text}'" for text in texts if text.strip().casefold() == twin)
        session.notice(
            f'column "{column.name}" has values that differ only in case or outer spaces ({examples}); '
            f"they are kept apart, and lower(trim({shown(column.name)})) would join them"
        )
