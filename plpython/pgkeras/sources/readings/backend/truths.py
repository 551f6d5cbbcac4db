"""Finding that a text column holds a yes or a no, in several spellings or with missing values."""

from __future__ import annotations

from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.sources.readings.backend import patterns
from pgkeras.sources.readings.backend.finding import Found
from pgkeras.sources.readings.backend.patterns import MISSING_ANSWERS, YES_AND_NO
from pgkeras.sources.readings.backend.texts import Other
from pgkeras.sources.readings.spec import Reading, Truth

_SAMPLE_ROWS = 100
_MOST_SPELLINGS = 200
_KNOWN = {*MISSING_ANSWERS, *(word for pair in YES_AND_NO for side in pair for word in side)}


def find_truth(session: Session, table: Relation, column: Column) -> Found | None:
    """Return a reading whose labels are the commonest spelling of each answer. Two words by themselves need none."""
    text = f'left({column.sql}::text, {patterns.MOST_CHARACTERS}) COLLATE "C"'
    rows = f"SELECT {text} AS spelling FROM {table.sql} WHERE {column.sql} IS NOT NULL"
    if any(patterns.as_word(row["spelling"]) not in _KNOWN for row in session.rows(f"{rows} LIMIT {_SAMPLE_ROWS}")):
        return None
    counted = session.rows(f"SELECT spelling, count(*) AS total FROM ({rows}) texts GROUP BY 1 LIMIT {_MOST_SPELLINGS}")
    found = [Other(patterns.as_word(row["spelling"]), row["spelling"], row["total"]) for row in counted]
    found.sort(key=lambda each: (each.spelling != each.spelling.strip(), -each.rows, each.spelling))
    words = {each.word for each in found}
    if len(words) <= 2 or not words <= _KNOWN or len(found) == _MOST_SPELLINGS:
        return None
    pairs = patterns.pairs_among(words)
    if not pairs or not patterns.has_each_side(words):
        return None
    yes, no = (next(each for each in found if any(each.word in pair[side] for pair in pairs)) for side in (0, 1))
    reading = Reading(column.name, column.name, Truth(yes.spelling, no.spelling), is_lenient=True)
    return Found(reading, markers=[each for each in found if each.is_marker])
