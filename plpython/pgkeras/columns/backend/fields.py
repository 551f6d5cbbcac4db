"""The SQL of the fields that records are made of: a big-endian float64 or int16, an array's elements, or a text."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Mapping, Sequence

from pgkeras import errors, limits
from pgkeras.columns.spec import NULL_NUMBER, UNKNOWN
from pgkeras.db import casts
from pgkeras.db.catalog import Column, is_text
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.db.spelling import number_sql
from pgkeras.errors import PgKerasError

_REAL_OID = 700
_SENT_HEADER_BYTES = 20
_MOST_CASES = 32
"""Above this many values a jsonb lookup replaces CASE, because it searches by halves and CASE tries each in turn."""
_EXPECTED = {
    "number": ("a number", casts.to_number),
    "time": ("a date or a timestamp", casts.to_time),
    "array": ("an array of numbers", casts.to_array),
}


def number_field(column: Column) -> str:
    """Return SQL for a number's field. Adding 0 turns -0 into 0, so that equal rows have one hash."""
    return f"coalesce(float8send({number_sql(column)} + 0), {_bytes(struct.pack('>Q', NULL_NUMBER))})"


def code_field(position_sql: str, size: int = 2) -> str:
    return f"int{size}send(({position_sql})::int{size})"


def position_by_case(expression: str, positions: Mapping[str, int]) -> str:
    """Return SQL for the position of the first constant that equals the expression, or UNKNOWN."""
    cases = " ".join(f"WHEN {constant} THEN {position}" for constant, position in positions.items())
    return f"CASE {expression} {cases} ELSE {UNKNOWN} END" if cases else str(UNKNOWN)


def position_of_text(text_sql: str, values: Sequence[str | None]) -> str:
    return position_by_key(text_sql, {value: position for position, value in enumerate(values) if value is not None})


def position_by_key(text_sql: str, positions: Mapping[str, int]) -> str:
    if len(positions) > _MOST_CASES:
        table = literal(json.dumps(positions, ensure_ascii=False))
        return f"coalesce(({table}::jsonb ->> ({text_sql}))::int, {UNKNOWN})"
    return position_by_case(text_sql, {f"{literal(value)}::text": position for value, position in positions.items()})


def with_null(position_sql: str, values: Sequence[str | None], column: Column) -> str:
    """Extend the SQL to give NULL its position, if NULL is among the values."""
    if None not in values:
        return position_sql
    return f"CASE WHEN {column.sql} IS NULL THEN {values.index(None)} ELSE {position_sql} END"


def elements_field(session: Session, column: Column, shape: Sequence[int]) -> str:
    header = _bytes(_header(len(shape), *shape))
    return _elements_sql(session, column, header, str(4 * math.prod(shape)), f"ARRAY{list(shape)}")


def steps_field(session: Session, column: Column, step_shape: Sequence[int]) -> str:
    """Return SQL for a sequence's field: the number of steps as an int32, then their elements. NULL has no steps."""
    steps = steps_sql(column)
    fits = " AND ".join(
        ["true", *(f"array_length({column.sql}, {axis}) = {size}" for axis, size in enumerate(step_shape, 2))]
    )
    # No array begins with a rank of -1, so that header raises the error for another shape.
    header = f"CASE WHEN {fits} THEN {_bytes(_header(1 + len(step_shape)))} ELSE {_bytes(_header(-1))} END"
    shape = f"ARRAY[{', '.join([steps, *map(str, step_shape)])}]"
    elements = _elements_sql(session, column, header, f"{4 * math.prod(step_shape)} * {steps}", shape)
    return f"(int4send({steps}) || CASE WHEN {steps} > 0 THEN {elements} ELSE ''::bytea END)"


def steps_sql(column: Column) -> str:
    """Return SQL for the length of an array's first axis, which is 0 for NULL."""
    return f"coalesce(array_length({column.sql}{'' if column.is_array else '::real[]'}, 1), 0)"


def _header(rank: int, *lengths: int) -> bytes:
    """Return the header of a real[] without NULLs: its rank, no bitmap, its element type and its lengths."""
    return struct.pack(f"=iiI{len(lengths)}i", rank, 0, _REAL_OID, *lengths)


def _elements_sql(session: Session, column: Column, header: str, size: str, shape: str) -> str:
    items = f"{column.sql}::real[]"
    if column.base in ("float8", "numeric"):
        items = f"{session.internal('reals')}({column.sql}::float8[], {literal(column.name)})"
    return f"{session.internal('elements')}({items}, {header}, {size}, {literal(column.name)}, {shape})"


def doubles_field(session: Session, column: Column, width: int) -> str:
    """Return SQL for a flat array as array_send() writes it, without the header.

    Each element is a length word and a float64.
    """
    items = doubles_sql(column)
    sent = f"array_send({items})"
    is_regular = f"cardinality({items}) = {width} AND octet_length({sent}) = {_SENT_HEADER_BYTES + 12 * width}"
    refusal = elements_field(session, column, [width])  # This raises the error for another shape or a NULL element.
    field = f"substr({sent}, {_SENT_HEADER_BYTES + 1})"
    return f"CASE WHEN array_ndims({items}) = 1 AND {is_regular} THEN {field} ELSE {refusal} END"


def doubles_sql(column: Column) -> str:
    """Return SQL for the column as float8[]. The types of pgvector have a cast only to real[]."""
    return f"{column.sql}::float8[]" if column.is_array else f"{column.sql}::real[]::float8[]"


def text_field(session: Session, column: Column, truncation_side: str = "right") -> str:
    return varying_field(session, f"{column.sql}::text", limits.MAX_TEXT_CHARACTERS, truncation_side)


def varying_field(session: Session, text_sql: str, characters: int, truncation_side: str = "right") -> str:
    """Return SQL for a text's field, between a T and a zero byte, which no SQL text holds. NULL is the empty text."""
    text = _utf8_sql(session, text_sql, characters, truncation_side)
    return f"({_bytes(b'T')} || coalesce({text}, '') || {_bytes(bytes(1))})"


def utf8_sql(session: Session, column: Column, truncation_side: str = "right") -> str:
    return _utf8_sql(session, f"{column.sql}::text", limits.MAX_TEXT_CHARACTERS, truncation_side)


def _utf8_sql(session: Session, text_sql: str, characters: int, truncation_side: str) -> str:
    """Return SQL for the text in UTF-8, cut to no less than the characters that a worker reads."""
    counts_bytes = session.value("SELECT getdatabaseencoding() = 'SQL_ASCII'")
    kept_end = "right" if truncation_side == "left" else "left"
    return f"{session.internal('utf8')}({kept_end}({text_sql}, {characters * (4 if counts_bytes else 1)}))"


def require_text(column: Column, relation: Relation) -> None:
    if not is_text(column):
        raise PgKerasError(
            errors.DATATYPE_MISMATCH,
            f'column "{column.name}" of {relation} has type {column.type_sql}, where text is expected',
            hint=f"Cast it in a view: {casts.to_text(column)}",
        )


def require_type_class(column: Column, type_class: str, relation: Relation) -> None:
    """Refuse a column whose type is not in the given class, which is number, time or array."""
    if column.type_class != type_class:
        expected, cast_of = _EXPECTED[type_class]
        cast = cast_of(column)
        raise PgKerasError(
            errors.DATATYPE_MISMATCH,
            f'column "{column.name}" of {relation} has type {column.type_sql}, but the model expects {expected}',
            hint=f"Cast it in a view: {cast}" if cast else "Make such a column in a view.",
        )


def _bytes(data: bytes) -> str:
    return f"decode('{data.hex()}', 'hex')"
