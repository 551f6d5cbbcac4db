"""Reading a forecaster's dates and amounts from text or money, with the readings that madlib_fit uses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pgkeras.db import catalog, citus
from pgkeras.db.catalog import Column, Subquery
from pgkeras.db.names import Relation, identifier
from pgkeras.db.session import Session
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.sources.readings.backend.expressions import read_column
from pgkeras.sources.readings.backend.finding import Found, find_readings, may_be_read, note_readings
from pgkeras.sources.readings.spec import Duration, Moment, Money, Numeral, Reading

_MOST_UNEVEN = 100
"""The first days of months, read with the day and the month swapped, have gaps of one day and of almost a year."""


def found_readings(
    session: Session, source: Relation, time: Column, amounts: Sequence[Column], words: Mapping[str, str]
) -> list[Reading]:
    """Find the columns' readings.

    The target is first in `amounts`, and stays text if a word such as '<10' is common.
    """
    found = _time_readings(session, source, time, words)
    for each in _found(session, source, amounts, words, (Numeral, Money, Duration)):
        if not (each.reading.name == amounts[0].name and each.text and each.text.has_common_words):
            found.append(each)
    note_readings(session, found)
    return [each.reading for each in found]


def written_dates(session: Session, source: Relation, columns: Sequence[Column], words: Mapping[str, str]) -> list[str]:
    """Return the names of the text columns that hold dates."""
    return [column.name for column in columns if _time_readings(session, source, column, words)]


def read_source(session: Session, source: Relation, columns: Sequence[Column], readings: Sequence[Reading]) -> Relation:
    """Return rows that have the columns with their readings applied. Each value is read once in a scan."""
    present = {column.name: column for column in columns}
    read = {each.name: column for each in readings if (column := read_column(session, each, present))}
    if not read:
        return source
    columns = [read.get(column.name, column) for column in columns]
    listed = [f"{column.sql} AS {identifier(column.name)}" for column in columns]
    query = f"SELECT {', '.join(listed)} FROM {citus.rows_here(session, source, *listed)} OFFSET 0"
    return Subquery.of(query, [replace(column, expression=None) for column in columns], str(source))


def _found(
    session: Session, source: Relation, columns: Sequence[Column], words: Mapping[str, str], formats: tuple[type, ...]
) -> list[Found]:
    readable = [*filter(may_be_read, columns)]
    found = find_readings(session, source, readable, words) if readable else []
    whole = [each for each in found if each.reading.name == each.reading.column]  # A JSON key or an axis is a part.
    return [each for each in whole if isinstance(each.reading.format, formats)]


def _time_readings(session: Session, source: Relation, time: Column, words: Mapping[str, str]) -> list[Found]:
    """Find the time's readings.

    If day and month can be swapped, a series may still be evenly spaced in only one way.
    """
    if not catalog.is_text(time):
        return []
    try:
        return _found(session, source, [time], words, (Moment,))
    except PgKerasError as error:
        if error.sqlstate != DATA_EXCEPTION:
            raise
        choices = [{time.name: word} for word in ("day_first", "month_first")]
        layouts = [_found(session, source, [time], choice, (Moment,)) for choice in choices]
        if not all(layouts) or any(each.reading.is_lenient for (each,) in layouts):
            raise
        even = [each for each in layouts if _is_even(session, source, time, each[0].reading)]
        if len(even) != 1:
            raise
        return even[0]


def _is_even(session: Session, source: Relation, time: Column, reading: Reading) -> bool:
    moments = f"SELECT DISTINCT {time.sql}::date AS day FROM {read_source(session, source, [time], [reading]).sql}"
    gaps = f"SELECT day - lag(day) OVER (ORDER BY day) AS gap FROM ({moments}) days"
    return bool(session.value(f"SELECT max(gap) < {_MOST_UNEVEN} * min(gap) FROM ({gaps}) gaps"))
