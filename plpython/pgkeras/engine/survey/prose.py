"""Whether a column holds sentences, and how long they are."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from pgkeras import limits
from pgkeras.db.catalog import Column
from pgkeras.db.hashing import hash_sql
from pgkeras.db.session import Session
from pgkeras.engine.survey.scans import FEW_VALUES, Census, start_sql
from pgkeras.spec.words import DOCUMENT_CHARACTERS, EMOJI, MARKUP, UNSPACED

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source

_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[{EMOJI}]|[^\W\d_][^\s{UNSPACED}{EMOJI}]*")
_IS_HTML = re.compile(MARKUP, re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NAMES_OF_A_ZONE = 2
_PHRASE_WORDS = 2.5
"""A phrase has this many words on average. A person's name has fewer."""
_SENTENCE_WORDS = 6


class Lengths(NamedTuple):
    """The lengths in characters of the values that are not empty, once they are cut."""

    total: int
    long: float
    """Few values are longer than this."""
    longest: int
    documents: int
    """This many values are longer than DOCUMENT_CHARACTERS."""


def census_sql(session: Session, column: Column, short_sql: str) -> str:
    """Return what a census counts. A long value starts with its hash, since documents may differ only at the end."""
    text, most = f"{column.sql}::text", limits.MAX_LABEL_CHARACTERS
    start = start_sql(text, most + 1)
    digest = hash_sql(session, f"{session.internal('utf8')}({start_sql(text, limits.MAX_DOCUMENT_CHARACTERS)})")
    is_long = f"octet_length({text}) > {most} AND length({start}) > {most}"
    return f"CASE WHEN {is_long} THEN {digest} || {start} ELSE {short_sql} END"


def is_prose(census: Census, rows: int) -> bool:
    """Return whether the values are free text.

    Repeated phrases such as film titles are categories, as are few sentences.
    """
    values = [value for value in census.counts if value and value.strip()]
    present = rows - sum(count for value, count in census.counts.items() if not (value and value.strip()))
    documents = [value for value in values if len(value) > limits.MAX_LABEL_CHARACTERS]
    may_be_categories = 2 * len(documents) <= len(values)
    if len(values) < 2 or (may_be_categories and census.distinct <= min(FEW_VALUES, present / 2)):
        return False
    if 2 * sum(1 for value in documents if _IS_HTML.search(value)) > len(values):
        return True
    if all(map(_DATE.match, values)) and len({tuple(_WORD.findall(value)) for value in values}) <= _NAMES_OF_A_ZONE:
        return False  # These are times with the name of their zone, and not the lines of a log.
    words = sum(len(_WORD.findall(value)) for value in values) / len(values)
    least = _PHRASE_WORDS if census.distinct > present / 5 else _SENTENCE_WORDS
    return words >= least


def measure_lengths(
    session: Session, source: Source, column: Column, most: int = limits.MAX_TEXT_CHARACTERS
) -> Lengths:
    """Measure the values as cut to `most` characters, and tell the user how many are longer."""
    start = start_sql(f"{column.sql}::text", most + 1)
    facts = session.rows(
        f"""SELECT sum(least(size, {most})) AS total, count(CASE WHEN size > {most} THEN 1 END) AS cut,
                   avg(least(size, {most})) + 2 * stddev_pop(least(size, {most})) AS long,
                   max(least(size, {most})) AS longest,
                   count(CASE WHEN size > {DOCUMENT_CHARACTERS} THEN 1 END) AS documents
            FROM (SELECT length({start}) AS size {source.labelled} OFFSET 0) sizes WHERE size > 0"""
    )[0]
    if cut := facts["cut"]:
        values = "1 value" if cut == 1 else f"{cut} values"
        session.notice(f'column "{column.name}" has {values} of more than {most} characters; the rest of each is cut')
    return Lengths(int(facts["total"] or 0), float(facts["long"] or 0), facts["longest"] or 0, facts["documents"])
