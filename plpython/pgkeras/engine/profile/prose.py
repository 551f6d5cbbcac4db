"""Whether a column holds sentences, and how long they are."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from pgkeras import limits
from pgkeras.db.catalog import Column
from pgkeras.db.session import Session
from pgkeras.engine.profile import texts
from pgkeras.engine.profile.survey import Census, start_sql

if TYPE_CHECKING:
    from pgkeras.engine.profile.source import Source

# Thai and Lao, Tibetan, Burmese, Khmer, kana and Han put no spaces between words.
_UNSPACED = "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W\d_][^\s{_UNSPACED}]*")
_PHRASE_WORDS = 2.5
"""A person's name has fewer."""
_SENTENCE_WORDS = 6


class Lengths(NamedTuple):
    """In characters, of the values that are not empty, once they are cut."""

    total: int
    long: float
    """Few values are longer."""


def is_prose(census: Census, rows: int) -> bool:
    """Phrases that repeat, such as the titles of films, are categories. So are a few sentences."""
    values = [value for value in census.counts if value and value.strip()]
    present = rows - sum(count for value, count in census.counts.items() if not (value and value.strip()))
    if len(values) < 2 or census.distinct <= min(texts.FEW_VALUES, present / 2):
        return False
    words = sum(len(_WORD.findall(value)) for value in values) / len(values)
    least = _PHRASE_WORDS if census.distinct > present / 5 else _SENTENCE_WORDS
    return words >= least


def measure_lengths(session: Session, source: Source, column: Column) -> Lengths:
    """It also tells the user of the values that will be cut."""
    most = limits.MAX_TEXT_CHARACTERS
    start = start_sql(f"{column.sql}::text")
    facts = session.rows(
        f"""SELECT sum(least(size, {most})) AS total, count(CASE WHEN size > {most} THEN 1 END) AS cut,
                   avg(least(size, {most})) + 2 * stddev_pop(least(size, {most})) AS long
            FROM (SELECT length({start}) AS size {source.labelled} OFFSET 0) sizes WHERE size > 0"""
    )[0]
    if cut := facts["cut"]:
        values = "1 value" if cut == 1 else f"{cut} values"
        session.notice(f'column "{column.name}" has {values} of more than {most} characters; the rest of each is cut')
    return Lengths(int(facts["total"] or 0), float(facts["long"] or 0))
