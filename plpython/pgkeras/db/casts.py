"""Casts that an error message can suggest to make a column usable. A type with no obvious cast gets None."""

from __future__ import annotations

from pgkeras.db.catalog import TEXT_TYPES, TIME_TYPES, Column

_DURATIONS = ("interval", "time", "timetz")
_IDENTIFIERS = ("uuid", "inet", "cidr", "macaddr", "macaddr8")
# Neither money nor boolean has a cast to a float.
_NUMBER_TYPE_FOR = {"money": "numeric", "bool": "integer", **dict.fromkeys(TEXT_TYPES, "float8")}


def is_amount(column: Column) -> bool:
    """Return whether the column holds a quantity in a type that is not a number."""
    return not column.is_array and column.base in ("money", *_DURATIONS)


def to_number(column: Column) -> str | None:
    if column.is_array:
        return None
    if column.base in (*_DURATIONS, *TIME_TYPES):
        return f"extract(epoch FROM {column.sql})"
    return f"{column.sql}::{_NUMBER_TYPE_FOR[column.base]}" if column.base in _NUMBER_TYPE_FOR else None


def to_time(column: Column) -> str | None:
    if column.is_array or column.base not in TEXT_TYPES:
        return None
    return f"{column.sql}::timestamp, or ::timestamptz if it states a time zone"


def to_array(column: Column) -> str | None:
    if column.base in TEXT_TYPES:
        return f"{column.sql}::real[]"
    if column.is_array and column.base in _NUMBER_TYPE_FOR:
        return f"{column.sql}::{_NUMBER_TYPE_FOR[column.base]}[]"
    return None


def to_feature(column: Column) -> str | None:
    """Suggest a cast for a column of an unsupported type. An array of texts seldom holds numbers, so it gets none."""
    if column.is_array:
        return None if column.base in TEXT_TYPES else to_array(column)
    return f"{column.sql}::text" if column.base in _IDENTIFIERS else to_number(column)


def to_text(column: Column) -> str:
    is_bytes = column.base == "bytea" and not column.is_array
    return f"convert_from({column.sql}, 'UTF8')" if is_bytes else f"{column.sql}::text"
