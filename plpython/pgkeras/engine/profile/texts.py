"""What a column's texts look like: numbers or dates that were loaded as text, or twins that differ in case."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pgkeras.db.catalog import TEXT_TYPES, Column
from pgkeras.db.session import Session

FEW_VALUES = 20

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "?", "-", "--", ".", "missing", "unknown"}
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_DRESSED_NUMBER = re.compile(r"[-+(−]?[$€£¥]?\s?-?\d[\d,.'\s]*[$€£¥%]?\)?")  # noqa: RUF001
_MINUS_SIGNS = "(\N{MINUS SIGN}"
_DECIMAL_MARK = re.compile(r"([.,])(?:\d\d?|\d{4,})(?![\d.,])")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_NAMED_MONTH = rf"\d\d?[- ]{_MONTH}[- ]\d{{4}}|{_MONTH} \d\d?,? \d{{4}}"
_CLEAR_DATE = re.compile(rf"({_YEAR_FIRST}|{_NAMED_MONTH})([ T]\d.*)?", re.IGNORECASE)
_AMBIGUOUS_DATE = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?( \d.*)?")


class Disguise(NamedTuple):
    kind: str
    """`numbers` or `dates`."""
    cast: str
    """SQL that reads them."""


def is_nearly_unique(distinct: int, rows: int) -> bool:
    return distinct > FEW_VALUES and distinct > 0.9 * rows


def are_digits(values: Iterable[str | None]) -> bool:
    """As postal codes and account numbers are. Some may be marked as missing."""
    return all(map(str.isdecimal, _real_texts(values)))


def are_padded(values: Iterable[str | None]) -> bool:
    """No one writes an amount with a leading zero."""
    return any(len(text) > 1 and text.startswith("0") for text in _real_texts(values))


def _real_texts(values: Iterable[str | None]) -> set[str]:
    return {value.strip() for value in values if value is not None and value.strip().lower() not in _MISSING}


def disguise(column: Column, values: Iterable[str | None]) -> Disguise | None:
    """What the texts really are, if they are not text."""
    if column.base not in TEXT_TYPES:
        return None
    texts = {value.strip() for value in values if value is not None}
    real = _real_texts(texts)
    for kind, pattern, sql_pattern, cast in (
        ("numbers", _PLAIN_NUMBER, "[-+]?[0-9]*[.]?[0-9]+[.]?([eE][-+]?[0-9]+)?", _plain_cast),
        ("dates", _CLEAR_DATE, "([0-9]+[-/.][0-9]+[-/.][0-9]|[0-9]+[- ]...+[- ]|[A-Za-z]+ [0-9]+,? ).*", _date_cast),
        ("dates", _AMBIGUOUS_DATE, "[0-9]+[-/.][0-9]+[-/.][0-9].*", _ambiguous_date_cast),
        ("numbers", _DRESSED_NUMBER, "[^A-Za-z]*[0-9][^A-Za-z]*", _dressed_cast),
    ):
        matching = {text for text in real if pattern.fullmatch(text)}
        if real and len(real - matching) <= 0.05 * len(real):
            cleaned, markers = f"trim({column.sql})", sorted(texts - matching)
            if real - matching:  # These are values of rows. The cast may go into an error, and so into the log.
                cleaned, markers = f"substring({cleaned} FROM '^({sql_pattern})$')", []
            for marker in markers:
                cleaned = f"nullif({cleaned}, '{marker}')"
            return Disguise(kind, cast(cleaned, matching))
    return None


def note_disguise(session: Session, column: Column, found: Disguise) -> None:
    session.notice(
        f'column "{column.name}" is text that holds {found.kind}, used as categories; '
        f"to use it as {found.kind}: {found.cast}"
    )


def _plain_cast(sql: str, _: set[str]) -> str:
    return f"{sql}::float8"


def _date_cast(sql: str, _: set[str]) -> str:
    return f"{sql}::timestamp"


def _ambiguous_date_cast(sql: str, _: set[str]) -> str:
    return f"to_date({sql}, 'DD/MM/YYYY'), or with 'MM/DD/YYYY' if the month comes first"


def _dressed_cast(sql: str, samples: set[str]) -> str:
    """For numbers with currency signs, separators or an accountant's minus. 1,234 alone could mean two things."""
    if minus_signs := "".join(sorted(set(_MINUS_SIGNS).intersection("".join(samples)))):
        sql = f"translate({sql}, '{minus_signs}', '{'-' * len(minus_signs)}')"
    point = f"regexp_replace({sql}, '[^-0-9.]', '', 'g')::float8"
    comma = f"replace(regexp_replace({sql}, '[^-0-9,]', '', 'g'), ',', '.')::float8"
    marks = {match[1] for sample in samples if (match := _DECIMAL_MARK.search(sample))}
    if marks == {","}:
        return comma
    if marks == {"."} or not any("," in sample or "." in sample for sample in samples):
        return point
    return f"{point}, or with a decimal comma {comma}"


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
