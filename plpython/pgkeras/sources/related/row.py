"""The related features of a single row, for madlib_predict and the other functions that take one."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any

from pgkeras import errors
from pgkeras.db import catalog
from pgkeras.db.catalog import Column, Subquery
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Table
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.sources.related.features import with_features
from pgkeras.sources.related.tables import NATIVE_KEY_TYPES, Tables, repeated_key
from pgkeras.spec.related import Related

_HAS_ZONE = re.compile(r":\d\d(\.\d+)?\s*(Z|[+-]\d)", re.IGNORECASE)
_ISO_TIME = re.compile(
    r" *(-?infinity|\d{4,}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d[\d:]*)?)?( BC)?|\d{8}) *", re.IGNORECASE
)
_INT8_LIMIT = 2**63
_INVALID_DATETIME_FORMAT = "22007"
_INVALID_TEXT = "22P02"
_THE_INPUT = "the input"

# This caches the queries of the present statement, by the token of the model and the type of as_of.
_queries: dict[tuple[str, str | None], tuple[str, Sequence[Column]]] = {}
_statement: list[object] = []


def _require_readable_tables(session: Session, model: Table) -> None:
    if not dialect(session).local_sites:
        raise PgKerasError(
            errors.FEATURE_NOT_SUPPORTED,
            f"{model} reads related tables, so on Greenplum it cannot be applied to one row at a time",
            "A function on a segment cannot read a distributed table.",
            "Use madlib_score or madlib_predict_table. Their source can be a query that selects one row.",
        )


def with_related(session: Session, related: Related, model: Table, token: str, row: bytes) -> bytes:
    """Return the JSON object `row` with the features added. `token` names the model."""
    values = _parsed(row.rpartition(b"\0")[2])  # On Greenplum, a deferred reading's result may precede it.
    # The row comes from madlib_features, and has the features already.
    if all(summary.name in values for summary in related.summaries):
        return row
    _require_readable_tables(session, model)
    arguments = [_text(values, name) for name in related.source_keys]
    as_of_type = None
    if related.as_of in values:
        arguments.append(_text(values, str(related.as_of)))
        as_of_type = _time_type(str(related.as_of), arguments[-1])
    query, parameters = _query(session, related, token, as_of_type)
    found = session.rows(query, *map(_as_parameter, parameters, arguments), keep_plan=True)
    if len(found) > 1:
        table = next(each for each in related.tables if each.is_lookup)
        raise repeated_key(Table(table.schema, table.name), table.keys)
    added = (
        f"{json.dumps(summary.name)}: {value if isinstance(value, str) else json.dumps(value)}"
        for summary, value in zip(related.summaries, found[0].values())
    )
    return row.rstrip()[:-1] + f", {', '.join(added)}}}".encode()


def _query(session: Session, related: Related, token: str, as_of_type: str | None) -> tuple[str, Sequence[Column]]:
    """Return the query and its parameters. Tables are looked up once in a statement, and privileges for every row."""
    statement = session.rows("SELECT statement_timestamp()::text, current_user", keep_plan=True)
    if statement != _statement:
        _queries.clear()
        _statement[:] = statement
    if (token, as_of_type) not in _queries:
        parameters = _parameters(session, related, as_of_type)
        rows = with_features(Tables(session, related, parameters), is_one_row=True)
        features = rows.columns[-len(related.summaries) :]
        # A float's text would depend on extra_float_digits.
        values = [each.sql if _is_float(each) else f"to_json({each.sql})::text AS {each.sql}" for each in features]
        _queries[token, as_of_type] = f"SELECT {', '.join(values)} FROM {rows.sql}", parameters.columns
    return _queries[token, as_of_type]


def _parameters(session: Session, related: Related, as_of_type: str | None) -> Subquery:
    """Return a source of one row. Each key has the type of the column that it is compared with, to suit its index."""
    tables, columns = Tables(session, related, Subquery.of("", [], _THE_INPUT)), {}
    for place in sorted({related.path(summary.table)[0] for summary in related.summaries}):
        table = related.tables[place]
        for key_name, name in zip(table.keys, table.parent_keys):
            columns[name] = replace(tables.column(place, key_name), name=name)
    listed = [columns[name] for name in related.source_keys]
    if as_of_type:
        listed.append(replace(listed[0], name=str(related.as_of), base=as_of_type, type_class="time"))
    selected = ", ".join(f"${number}::{_cast(each)} AS {each.sql}" for number, each in enumerate(listed, 1))
    return Subquery.of(f"SELECT {selected}", listed, _THE_INPUT)


def _time_type(name: str, text: str | None) -> str:
    """Return the SQL type of a time, which must be in ISO 8601, since no DateStyle changes its meaning."""
    if text is not None and not _ISO_TIME.fullmatch(text):
        message = f"\"{name}\" of the input must be a date or a time in ISO 8601, not '{errors.excerpt(text)}'"
        raise PgKerasError(_INVALID_DATETIME_FORMAT, message, hint="For example: 2024-06-03 or 2024-06-03T14:30:00Z.")
    return "timestamptz" if _HAS_ZONE.search(text or "") else "timestamp"


def _as_parameter(column: Column, text: str | None) -> str | None:
    """Return a key as a parameter. Numbers are joined by value, so 1.0 finds the integer 1, and 1.5 finds no row."""
    if text is None or column.base not in catalog.INTEGER_TYPES:
        return text
    try:
        number = Decimal(text)
        return str(int(number)) if -_INT8_LIMIT <= number < _INT8_LIMIT and number == int(number) else None
    except InvalidOperation:
        message = f"\"{column.name}\" of the input must be a number, not '{errors.excerpt(text)}'"
        raise PgKerasError(_INVALID_TEXT, message, "The model finds its related rows by it.") from None


def _cast(column: Column) -> str:
    if column.base in catalog.INTEGER_TYPES:
        return "int8"
    return column.base if column.base in NATIVE_KEY_TYPES else "text"


def _is_float(column: Column) -> bool:
    return column.base in catalog.FLOAT_TYPES and not column.is_array


def _parsed(row: bytes) -> dict[str, Any]:
    try:
        values = json.loads(row.decode(errors="replace"), parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        message = "the input must be a table's row or a JSON object, since the model reads related tables by its keys"
        raise PgKerasError(errors.INVALID_PARAMETER, message)
    return values


def _text(values: dict[str, Any], name: str) -> str | None:
    if name not in values:
        message, detail = f'the input has no column "{name}"', "The model finds its related rows by it."
        raise PgKerasError(errors.UNDEFINED_COLUMN, message, detail, errors.did_you_mean(name, values))
    value = values[name]
    return value if value is None or isinstance(value, str) else json.dumps(value)
