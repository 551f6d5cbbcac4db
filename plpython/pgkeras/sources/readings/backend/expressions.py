"""The SQL of a reading. A fit, a scored table and a single row all get theirs here."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from pgkeras import errors, limits
from pgkeras.columns.spec import TypeName
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import literal
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings import spec
from pgkeras.sources.readings.backend import patterns
from pgkeras.sources.readings.backend.patterns import Parsed
from pgkeras.sources.readings.spec import Format, Reading

JSON_TYPES = ("json", "jsonb")
DURATION_TYPES = ("interval", "time", "timetz")

_EPOCH_SECONDS = (10**8, 10**10)
"""These are the years 1973 and 2286. A number outside them is in another unit."""


class Unreadable(NamedTuple):
    text: str
    condition: str
    """This is false for a value that is read, and NULL for a missing one."""


def computed(name: str, base: str, sql: str | None, in_primary_key: bool = False) -> Column:
    """Return a column of a built-in type, whose values are those of an expression."""
    element, is_array = base.removesuffix("[]"), base.endswith("[]")
    type_class = catalog.type_class_of(element, "S" if element == "text" else "", is_array)
    type_name = TypeName(name=f"_{element}" if is_array else element)
    return Column(
        name,
        catalog.spelt_type(base),
        type_name,
        element,
        type_class,
        is_array,
        in_primary_key,
        True,
        sql,
        element == "text",
    )


def read_column(session: Session, reading: Reading, columns: Mapping[str, Column]) -> Column | None:
    """Return the reading's values as a column, or None if it does not apply to the types that `columns` now have."""
    column = columns[reading.column]
    if column.is_array:
        return None
    if reading.paired_with is not None:
        sql: str | None = _pair_sql(*(f"{columns[name].sql}::text" for name in reading.columns))
    elif document := _document_sql(reading, column):
        sql = _from_json(session, reading, document, reading.path)
    elif reading.path:
        sql = None
    elif catalog.is_text(column):
        has_layout = not isinstance(reading.format, spec.Moment) or reading.format.layout
        sql = _from_text(session, reading, f"{column.sql}::text") if has_layout else None
    else:
        sql = _from_type(session, reading, column)
    if sql is None:
        return None
    return computed(reading.name, reading.format.base, f"({sql})", column.in_primary_key)


def unreadable_sql(reading: Reading, column: Column) -> Unreadable | None:
    """Return SQL that finds the texts which a lenient reading takes as missing, though they are no known word."""
    if not reading.format.is_parsed or column.is_array:
        return None
    text, document = written_sql(reading, column), _document_sql(reading, column)
    if not (document or catalog.is_text(column)):
        return None
    is_number = f"jsonb_typeof({document} #> {_array_sql(reading.path)}) = 'number'" if document else "false"
    formats = [reading.format, *[spec.Numeral()] * isinstance(reading.format, spec.Epoch)]
    fits = " OR ".join([is_number, *(parsed(each, text).fits for each in formats)])
    is_word = patterns.is_among_sql(text, [*patterns.MISSING, *reading.words])
    return Unreadable(text, f"CASE WHEN {fits} THEN false WHEN NOT {is_word} THEN true END")


def written_sql(reading: Reading, column: Column) -> str:
    """Return SQL for the text that the reading reads."""
    document = _document_sql(reading, column)
    return text_at_sql(document, reading.path) if document else f"{column.sql}::text"


def row_sql(session: Session, reading: Reading, row: str) -> str:
    """Return SQL for the reading's value in `row`, which is a jsonb object with a key for each column."""
    if reading.paired_with is not None:
        return _pair_sql(*(text_at_sql(row, [name]) for name in reading.columns))
    return _from_json(session, reading, row, [reading.column, *reading.path])


def jsonb_of(column: Column) -> str:
    return f"{column.sql}::jsonb" if column.base == "jsonb" else patterns.jsonb_sql(f"{column.sql}::text")


def text_at_sql(document: str, path: list[str]) -> str:
    return f"({document} #>> {_array_sql(path)})"


def parsed(written: Format, text: str) -> Parsed:
    """Return the SQL that reads a text. JSON gives a value of any type as a text, unless it is a number."""
    if isinstance(written, spec.Numeral):
        return patterns.numeral(written, text)
    if isinstance(written, spec.Moment):
        return patterns.moment(written, text)
    if isinstance(written, spec.Duration) and written.type == "text":
        return patterns.clock(written, text)
    if isinstance(written, spec.Truth):
        return patterns.truth(written, text)
    has_digit = f"{text} COLLATE \"C\" ~ '[0-9]'"
    if isinstance(written, spec.Duration):
        return Parsed(has_digit, patterns.seconds_sql(f"{text}::{'time' if written.type == 'time' else 'interval'}"))
    if isinstance(written, spec.Money):
        return Parsed(has_digit, f"{text}::money::numeric::float8")
    if isinstance(written, spec.Coordinate):
        fits, point = patterns.point(text)
        return Parsed(fits, _coordinate_sql(written, point))
    if isinstance(written, spec.Epoch):
        return patterns.moment(spec.Moment(has_zone=True), text)
    if isinstance(written, spec.Strings):
        return patterns.strings(text)
    return Parsed("true", text)


def _document_sql(reading: Reading, column: Column) -> str | None:
    if column.base in JSON_TYPES:
        return jsonb_of(column)
    return f"({patterns.document_sql(f'{column.sql}::text')})" if reading.path and catalog.is_text(column) else None


def _from_text(session: Session, reading: Reading, text: str) -> str:
    word = patterns.word_sql(text)
    if isinstance(reading.format, spec.Word):
        return f"CASE WHEN {word} = ANY ({_array_sql([*reading.words])}) THEN {word} END"
    fits, value = parsed(reading.format, text)
    cases = f"WHEN {fits} THEN {value}"
    if isinstance(reading.format, spec.Epoch):
        number = patterns.numeral(spec.Numeral(), text)
        cases = f"WHEN {number.fits} THEN {_from_number(session, reading, number.value)} {cases}"
    for known, meaning in reading.words.items():
        stated = "NULL" if meaning is None or reading.format.base != "float8" else f"'{meaning!r}'::float8"
        cases = f"WHEN {word} = {literal(known)} THEN {stated} {cases}"
    if not reading.is_lenient:
        cases += f" WHEN {patterns.is_missing_sql(text)} THEN NULL {_refusal(session, reading, text)}"
    return f"CASE {cases} END"


def _from_number(session: Session, reading: Reading, number: str) -> str | None:
    written = reading.format
    if isinstance(written, spec.Epoch):
        seconds, (low, high) = f"nullif({number}, 'NaN') / {spec.PER_SECOND[written.unit]}", _EPOCH_SECONDS
        refusal = _refusal(session, reading, f"({number})::text")
        return f"""CASE WHEN {seconds} BETWEEN {low} AND {high} THEN to_timestamp({seconds})
            WHEN coalesce({seconds}, 0) <= 0 THEN NULL {refusal} END"""
    if isinstance(written, spec.Moment) and written.layout == "eight_digits":
        return _from_text(session, reading, f"{number}::numeric::text")
    return number if isinstance(written, (spec.Numeral, spec.Money, spec.Duration)) else None


def _from_type(session: Session, reading: Reading, column: Column) -> str | None:
    """Read a column that is neither text nor JSON. It may have been given its proper type since the fit."""
    written = reading.format
    if isinstance(written, (spec.Word, spec.Truth)):
        return _from_text(session, reading, f"{column.sql}::text")
    if column.type_class == "number":
        return _from_number(session, reading, f"{column.sql}::float8")
    if column.type_class == "time" and isinstance(written, (spec.Moment, spec.Epoch)):
        return f"{column.sql}::{written.base}"
    if column.base == "money" and isinstance(written, (spec.Numeral, spec.Money)):
        return f"{column.sql}::numeric::float8"
    if column.base in DURATION_TYPES and isinstance(written, spec.Duration):
        return patterns.seconds_sql(f"{column.sql}::{'interval' if column.base == 'interval' else 'time'}")
    if column.base == "point" and isinstance(written, spec.Coordinate):
        return _coordinate_sql(written, f"{column.sql}::point")
    return None


def _from_json(session: Session, reading: Reading, document: str, path: list[str]) -> str:
    """Read the value at a path in a JSON column. A key that a row lacks is a missing value."""
    text = text_at_sql(document, path)
    as_text, as_number = (
        _from_text(session, reading, text),
        _from_number(session, reading, patterns.json_number_sql(text)),
    )
    if as_number is None:
        return as_text
    return f"CASE jsonb_typeof({document} #> {_array_sql(path)}) WHEN 'number' THEN {as_number} ELSE {as_text} END"


def _refusal(session: Session, reading: Reading, text: str) -> str:
    """Return a branch of a CASE that raises an error. It mentions the text, or the planner would raise it at once."""
    error = PgKerasError(
        errors.DATATYPE_MISMATCH,
        f'column "{reading.name}" has a value that cannot be read as {reading.format.details or "a date"}',
        "The model reads the column as it was written in the training rows.",
        "Write the value that way, make it NULL, or give the column its proper type.",
    )
    failure = literal(json.dumps(error.fields(), ensure_ascii=False))
    return f"WHEN {session.internal('raise')}({failure} || left({text}, 0)) THEN NULL"


def _coordinate_sql(written: spec.Coordinate, point: str) -> str:
    return f"({point})[{int(written.axis == 'y')}]"


def _pair_sql(*texts: str) -> str:
    separator = f"chr({ord(spec.PAIR_SEPARATOR)})"
    starts = [f"left({each}, {limits.MAX_TEXT_CHARACTERS})" for each in texts]
    cleaned = [f"""replace(coalesce({each}, '') COLLATE "C", {separator}, ' ')""" for each in starts]
    return f" || {separator} || ".join(cleaned)


def _array_sql(texts: list[str]) -> str:
    return f"ARRAY[{', '.join(map(literal, texts))}]::text[]"
