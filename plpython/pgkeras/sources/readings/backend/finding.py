"""Choosing the readings of a table's columns, from their types and from all of their values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Optional

from pgkeras import errors
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.db.spelling import number_sql
from pgkeras.engine.survey import scans
from pgkeras.engine.survey.source import Source
from pgkeras.engine.survey.targets import plural
from pgkeras.errors import PgKerasError, excerpt
from pgkeras.sources.readings import spec
from pgkeras.sources.readings.backend import documents, names, patterns, texts
from pgkeras.sources.readings.backend.expressions import DURATION_TYPES, JSON_TYPES, computed, jsonb_of, text_at_sql
from pgkeras.sources.readings.backend.texts import FormatMatch, Other
from pgkeras.sources.readings.spec import Format, Reading

WORDS = tuple(texts.EXAMPLES)
"""These words of the argument `encoding` choose a format."""

Meanings = Mapping[str, Optional[float]]
"""This maps each of a column's words to the number that it stands for, or to None if it is a missing value."""

_READ_WORDS = (None, "number", "raw", *WORDS)
_EPOCH_TYPES = ("int4", "int8", "float8", "numeric")
_SAMPLE_ROWS = 100
_TELLING_CHARACTERS = 80
"""A start of this length shows whether a text may be a number, a date or a JSON object."""
_MOST_NAME_BYTES = 63


@dataclass(frozen=True)
class Found:
    reading: Reading
    text: FormatMatch | None = None
    """These are the facts about the values, if they are written as text."""
    markers: Sequence[Other] = ()
    """These are the missing values of a column that has no such facts."""


def may_be_read(column: Column) -> bool:
    """Return whether the column's type can become another through a reading."""
    types = ("money", "point", *DURATION_TYPES, *JSON_TYPES)
    return catalog.is_text(column) or (column.base in types and not column.is_array)


def find_reading(session: Session, table: Relation, column: Column, word: str | None = None) -> Reading | None:
    """Return the reading of a column that holds one value, if it has one. `expressions.read_column` gives its SQL."""
    found = find_readings(session, table, [column], {column.name: word} if word else {})
    return next((each.reading for each in found if each.reading.name == column.name), None)


def find_readings(
    session: Session,
    table: Relation,
    columns: Sequence[Column],
    words: Mapping[str, str],
    finds_times: bool = True,
    meanings: Mapping[str, Meanings] | None = None,
) -> list[Found]:
    """Return the readings in the order of the columns. `words` and `meanings` come from the argument `encoding`."""
    taken = {*catalog.column_names(session, table)}
    drafts: dict[str, Reading] = {}
    values: list[Column] = []
    for column in columns:
        if column.readable and not column.is_array and words.get(column.name) in _READ_WORDS:
            for draft, value in _drafts(session, table, column, taken):
                drafts[draft.name] = draft
                values += [value] if value else []

    numbers = [each for each in values if each.base in _EPOCH_TYPES and drafts[each.name].column not in words]
    wanted = {}
    for each in _may_be_epochs(session, table, numbers):
        number = f"CASE WHEN {number_sql(each)} NOT IN (0, -1) THEN {number_sql(each)} END"
        wanted[each.name] = {"low": f"min({number})", "high": f"max({number})", "rows": f"count({number})"}
    every_row = Source(table, table, computed("", "int4", "1"))
    facts = {**scans.aggregate(session, every_row, wanted), **_text_facts(session, every_row, values)}

    found = {name: Found(draft) for name, draft in drafts.items()}
    keys: dict[str, list[Found]] = {}
    for value in values:
        draft, known = drafts[value.name], facts.get(value.name, {})
        word, stated = words.get(draft.column), (meanings or {}).get(draft.column, {})
        may_be_time = finds_times and not {*stated.values()} - {None}
        may_be_document = finds_times and value.expression is None and words.get(value.name) in (None, *WORDS)
        if may_be_document and known.get("objects") and documents.are_objects(session, table, value):
            del found[value.name]
            document = computed(value.name, "jsonb", f"({patterns.document_sql(f'{value.sql}::text')})")
            keys[value.name] = find_readings(session, table, [document], words)
        elif known.get("holds") and (
            text := texts.find_format(session, table, value, word, draft.column, may_be_time, stated)
        ):
            found[value.name] = Found(_from_text(draft, text, stated, may_be_time and word is None), text)
        elif stated:
            raise PgKerasError(
                errors.INVALID_PARAMETER,
                f'encoding gives meanings to words in column "{value.name}", but too many of its values are no numbers',
                hint="Give a meaning to each of its words, or mend those values in a view.",
            )
        elif word in WORDS and not draft.path and catalog.is_text(value):
            raise PgKerasError(
                errors.INVALID_PARAMETER,
                f'column "{value.name}" cannot have the encoding "{word}": too many of its values are not written so',
                hint="Choose another encoding, or mend those values in a view.",
            )
        elif known.get("rows") and (unit := names.epoch_unit(value.name, known["low"], known["high"], known["rows"])):
            found[value.name] = Found(replace(draft, format=spec.Epoch(unit)))
        elif value.expression is None:
            del found[value.name]
    by_name = {name: _with_axes(each, taken) for name, each in found.items()}
    return [each for name in drafts for each in by_name.get(name, keys.get(name, []))]


def note_readings(session: Session, found: Sequence[Found]) -> None:
    """Tell the user of the readings that the values decided, since the types do not show them."""
    notes = []
    for each in found:
        if each.text or isinstance(each.reading.format, (spec.Epoch, spec.Word, spec.Truth)):
            words = each.text.words if each.text else each.markers
            kept = _kept_words(each.reading, found)
            missing = [
                f"'{excerpt(word.spelling)}' in {plural(word.rows, 'row')}"
                for word in words
                if each.reading.words.get(word.word) is None and word.word not in kept
            ]
            missing += (
                [plural(each.text.rare_unreadable, "other value")] if each.text and each.text.rare_unreadable else []
            )
            taken = f" ({', '.join(missing)} taken as missing)" if missing else ""
            if isinstance(each.reading.format, spec.Word):
                taken = " (" + ", ".join(f"'{excerpt(word)}'" for word in each.reading.words) + ")"
            notes.append(f'"{each.reading.name}" as {each.reading.format.details}{taken}')
    if notes:
        session.notice(f"read {'; '.join(notes)}")


def _kept_words(reading: Reading, found: Sequence[Found]) -> set[str]:
    """Return the words that a category beside this reading has."""
    beside = [each.reading for each in found if each.reading.column == reading.column]
    categories = [each for each in beside if isinstance(each.format, spec.Word) and each.path == reading.path]
    return {word for each in categories for word in each.words}


def unused_name(name: str, taken: set[str]) -> str:
    """Return a name that SQL can give a new column, and add it to `taken`."""
    number, unused = 1, name
    while unused in taken or len(unused.encode()) > _MOST_NAME_BYTES:
        number += 1
        unused = f"{name.encode()[: _MOST_NAME_BYTES - 6].decode(errors='ignore')} {number}"
    taken.add(unused)
    return unused


def _drafts(
    session: Session, table: Relation, column: Column, taken: set[str]
) -> Iterator[tuple[Reading, Column | None]]:
    """Yield the readings that the type gives. One that the values may overrule comes with a column of those values."""
    name = column.name
    if column.base in JSON_TYPES:
        for key in documents.common_keys(session, table, column):
            part = unused_name(".".join([name, *key.path]), taken) if key.path else name
            text = text_at_sql(jsonb_of(column), key.path)
            if key.holds == "lists":
                yield Reading(part, name, spec.Strings(), key.path, is_lenient=True), None
            elif key.holds == "numbers":
                number = f"CASE WHEN {text} ~ '^-?[0-9]' THEN {patterns.json_number_sql(text)} END"
                yield Reading(part, name, spec.Numeral(), key.path, is_lenient=True), computed(part, "float8", number)
            else:
                yield Reading(part, name, spec.Verbatim(), key.path), computed(part, "text", text)
    elif column.base == "point":
        for written in spec.Coordinate("x"), spec.Coordinate("y"):
            yield Reading(unused_name(f"{name}.{written.axis}", taken), name, written), None
    elif column.base == "money":
        yield Reading(name, name, spec.Money()), None
    elif column.base in DURATION_TYPES:
        yield Reading(name, name, spec.Duration("interval" if column.base == "interval" else "time")), None
    elif column.type_class == "time":
        yield Reading(name, name, spec.Moment(has_zone=column.base == "timestamptz")), None
    else:
        yield Reading(name, name, spec.Verbatim()), column


def _with_axes(found: Found, taken: set[str]) -> list[Found]:
    """Give a text that holds a point a reading for each axis."""
    reading = found.reading
    if found.text is None or not isinstance(reading.format, spec.Coordinate):
        return [found]
    x, y = (
        replace(reading, name=unused_name(f"{reading.name}.{each.axis}", taken), format=each)
        for each in (spec.Coordinate("x"), spec.Coordinate("y"))
    )
    return [Found(x, found.text), Found(y)]


def _from_text(draft: Reading, text: FormatMatch, stated: Meanings, may_be_epoch: bool) -> Reading:
    written: Format = text.format
    if written == spec.Numeral() and may_be_epoch:
        unit = names.epoch_unit(draft.name, text.low, text.high, text.rows)
        written = spec.Epoch(unit) if unit else written
    words = {**dict.fromkeys(each.word for each in text.words if not each.is_marker), **stated}
    return replace(draft, format=written, is_lenient=text.unreadable > 0, words=words)


def _text_facts(session: Session, source: Source, columns: Sequence[Column]) -> dict[str, Row]:
    """Return whether each text column may hold numbers or dates, and whether it may hold JSON objects."""
    are_texts = filter(catalog.is_text, columns)
    starts = {each.name: scans.start_sql(f"{each.sql}::text", _TELLING_CHARACTERS) for each in are_texts}
    wanted = {"holds": texts.may_hold_values_sql("value"), "objects": documents.may_hold_objects_sql("value")}
    return scans.aggregate_distinct(session, source, starts, wanted)


def _may_be_epochs(session: Session, table: Relation, numbers: Sequence[Column]) -> list[Column]:
    """Return the columns that may be Unix times.

    One value out of range rules a column out, so the first rows spare a scan.
    """
    if not numbers:
        return []
    listed = ", ".join(f"{number_sql(each)} AS value{place}" for place, each in enumerate(numbers))
    rows = session.rows(f"SELECT {listed} FROM {table.sql} LIMIT {_SAMPLE_ROWS}")
    samples = ({row[f"value{place}"] for row in rows} - {None, 0, -1} for place in range(len(numbers)))
    return [each for each, seen in zip(numbers, samples) if not seen or names.possible_epoch_unit(min(seen), max(seen))]
