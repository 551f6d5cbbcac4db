"""SQL that turns a row into a record: fixed-width bytes that depend on no setting, collation or storage order.

A number is a big-endian float64, a category or class a big-endian int16, and an array its float32 elements.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence

from pgkeras import errors
from pgkeras.db import casts, catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.spec.encoding import NULL_NUMBER, UNKNOWN, Array, Category, Classes, Encoding, Feature, Quantity, Target

_REAL_OID = 700
_EXPECTED = {
    "number": ("a number", casts.to_number),
    "time": ("a date or a timestamp", casts.to_time),
    "array": ("an array of numbers", casts.to_array),
}


def record_sql(session: Session, encoding: Encoding, relation: Relation, with_targets: bool) -> str:
    """Finds each of the model's columns by name, whatever their order and whichever others there are."""
    columns = catalog.columns(session, relation)
    parts: list[Feature | Target] = [*encoding.features, *(encoding.targets if with_targets else [])]
    return _concatenation([_field(session, part, _column_for(part, columns, relation)) for part in parts])


def record_bytes(encoding: Encoding) -> int:
    """An upper bound on a row's size, packed or encoded."""
    return sum(max(8, 4 * part.width) for part in encoding.features) + sum(
        8 if isinstance(target, (Classes, Quantity)) else 4 * target.width for target in encoding.targets
    )


def number_sql(column: Column) -> str:
    if column.kind == "number":
        return f"{column.sql}::float8"
    # Greenplum 6 gives 0 as the epoch of an infinite date.
    moment = f"{column.sql}::{'timestamptz' if column.base == 'timestamptz' else 'timestamp'}"
    return f"CASE isfinite({moment}) WHEN true THEN date_part('epoch', {moment}) WHEN false THEN 'Infinity' END"


def category_sql(feature: Category, column: Column) -> str:
    text = f"{column.sql}::text"
    if feature.reading == "boolean" and column.base != "bool":  # So that 1 and 't' are true, and not unseen.
        text = f"{text}::boolean::text"
    elif feature.reading == "padded":
        text = f"rtrim({text})"
    return f'{text} COLLATE "C"'


def label_sql(column: Column) -> str:
    """A value as text that its type reads back, the same under every DateStyle, TimeZone and float setting."""
    if column.kind == "number" and column.base in catalog.FLOAT_TYPES:
        text = f"{_decimal_sql(column)}::text"
    elif column.base == "timestamptz" and column.kind == "time":
        text = f"(to_json({column.sql} AT TIME ZONE 'UTC') #>> '{{}}') || '+00'"
    elif column.kind == "time":
        text = f"to_json({column.sql}::{column.base}) #>> '{{}}'"
    elif column.base == "bytea":
        text = f"{literal(chr(92) + 'x')} || encode({column.sql}, 'hex')"
    else:
        text = f"{column.sql}::text"
    return f'({text}) COLLATE "C"'


def _decimal_sql(column: Column) -> str:
    """A cast from a float to numeric keeps only 6 or 15 digits, so what it lost is added again."""
    rounded = f"{column.sql}::numeric"
    if column.base not in catalog.FLOAT_TYPES:
        return rounded
    return f"({rounded} + ({column.sql} - {rounded}::{column.base})::numeric)"


def _column_for(part: Feature | Target, columns: Sequence[Column], relation: Relation) -> Column:
    column = next((column for column in columns if column.name == part.name), None)
    if column is None:
        raise catalog.missing_column(columns, part.name, relation, "The model was trained with it.")
    if not column.readable:
        message = f'permission denied for column "{column.name}" of table {relation}'
        raise PgKerasError(errors.INSUFFICIENT_PRIVILEGE, message, "The model was trained with it.")
    if isinstance(part, (Category, Classes)):
        return column
    reading = "number" if isinstance(part, Quantity) else getattr(part, "reading", "array")
    kind = reading if reading in _EXPECTED else "number"
    if column.kind != kind:
        expected, cast_of = _EXPECTED[kind]
        cast = cast_of(column)
        raise PgKerasError(
            errors.DATATYPE_MISMATCH,
            f'column "{column.name}" of {relation} has type {column.type_sql}, but the model expects {expected}',
            hint=f"Cast it in a view: {cast}" if cast else "Make such a column in a view.",
        )
    return column


def _field(session: Session, part: Feature | Target, column: Column) -> str:
    if isinstance(part, Category):
        return _code(category_sql(part, column), _literals(part.values, "text"), column)
    if isinstance(part, Classes):
        return _class_code(part, column)
    if column.kind == "array":
        return _elements(session, column, part.shape if isinstance(part, Array) else [part.width])
    return f"coalesce(float8send({number_sql(column)}), {_bytes(struct.pack('>Q', NULL_NUMBER))})"


def _class_code(target: Classes, column: Column) -> str:
    if column.kind == "number" and target.base_type in catalog.NUMBER_TYPES:  # By value, so that 1.0 is the class 1.
        return _code(_decimal_sql(column), _literals(target.labels, "numeric"), column)
    return _code(label_sql(column), _literals(target.labels, "text"), column)


def _literals(values: Sequence[str | None], sql_type: str) -> list[str | None]:
    return [None if value is None else f"{literal(value)}::{sql_type}" for value in values]


def _code(expression: str, constants: Sequence[str | None], column: Column) -> str:
    """The position of the expression's value among the constants, in which None stands for NULL."""

    def code(number: int) -> str:
        return _bytes(struct.pack(">h", number))

    cases = " ".join(f"WHEN {value} THEN {code(number)}" for number, value in enumerate(constants) if value is not None)
    known = f"CASE {expression} {cases} ELSE {code(UNKNOWN)} END" if cases else code(UNKNOWN)
    if None not in constants:
        return known
    return f"CASE WHEN {column.sql} IS NULL THEN {code(constants.index(None))} ELSE {known} END"


def _elements(session: Session, column: Column, shape: Sequence[int]) -> str:
    # How a stored real[] of this shape begins if it has no NULLs: rank, no bitmap, element type, lengths.
    header = struct.pack(f"=iiI{len(shape)}i", len(shape), 0, _REAL_OID, *shape)
    size = 4 * Array(column.name, list(shape)).width
    items = f"{column.sql}::real[]"
    if column.base in ("float8", "numeric"):
        items = f"{session.internal('reals')}({column.sql}::float8[], {literal(column.name)})"
    arguments = f"{items}, {_bytes(header)}, {size}, {literal(column.name)}, ARRAY{list(shape)}"
    return f"{session.internal('elements')}({arguments})"


def _bytes(data: bytes) -> str:
    return f"decode('{data.hex()}', 'hex')"


def _concatenation(fields: Sequence[str]) -> str:
    """A balanced tree, since a chain would copy its first field once for every other."""
    if len(fields) == 1:
        return fields[0]
    middle = len(fields) // 2
    return f"({_concatenation(fields[:middle])} || {_concatenation(fields[middle:])})"
