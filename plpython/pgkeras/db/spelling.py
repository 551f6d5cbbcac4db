"""SQL that reads a column as a number or as text, with the same result under every setting."""

from __future__ import annotations

from pgkeras.db.catalog import FLOAT_TYPES, Column
from pgkeras.db.names import literal


def number_sql(column: Column) -> str:
    """Return SQL for a float8, in which NaN is NULL. A moment is its seconds since 1970."""
    if column.type_class == "number":
        return f"{column.value_sql}::float8"
    # Greenplum 6 gives 0 as the epoch of an infinite date.
    moment = f"{column.sql}::{'timestamptz' if column.base == 'timestamptz' else 'timestamp'}"
    return f"CASE isfinite({moment}) WHEN true THEN date_part('epoch', {moment}) WHEN false THEN 'Infinity' END"


def decimal_sql(column: Column) -> str:
    """Return SQL for the column as numeric.

    A cast from a float keeps only 6 or 15 digits, so the rest is added again.
    """
    rounded = f"{column.sql}::numeric"
    if column.base not in FLOAT_TYPES:
        return rounded
    return f"({rounded} + ({column.sql} - {rounded}::{column.base})::numeric)"


def label_sql(column: Column) -> str:
    """Return SQL for a value as text that its type reads back, whatever the DateStyle, TimeZone and float settings."""
    if column.type_class == "number" and column.base in FLOAT_TYPES:
        text = f"{decimal_sql(column)}::text"
    elif column.base == "timestamptz" and column.type_class == "time":
        text = f"(to_json({column.sql} AT TIME ZONE 'UTC') #>> '{{}}') || '+00'"
    elif column.type_class == "time":
        text = f"to_json({column.sql}::{column.base}) #>> '{{}}'"
    elif column.base == "bytea":
        text = f"{literal(chr(92) + 'x')} || encode({column.sql}, 'hex')"
    else:
        text = f"{column.sql}::text"
    return f'({text}) COLLATE "C"'


def caseless_sql(text_sql: str) -> str:
    """Return SQL for the text in the form that citext compares."""
    return f'lower(({text_sql}) COLLATE "default") COLLATE "C"'
