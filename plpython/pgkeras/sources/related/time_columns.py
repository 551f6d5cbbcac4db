"""Choosing the column that tells when each row of a related table came to be."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras import errors
from pgkeras.db import keys, names
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.sources.related.known import Known
from pgkeras.sources.related.times import is_overwritten


def _is_complete(session: Session, table: Known, column: Column) -> bool:
    return not session.rows(f"SELECT 1 FROM {table.relation.sql} WHERE {column.sql} IS NULL LIMIT 1")


def require_time(column: Column, relation: Relation) -> Column:
    if column.type_class != "time":
        message = f'column "{column.name}" of {relation} has type {column.type_sql}, and must be a date or a timestamp'
        raise PgKerasError(errors.DATATYPE_MISMATCH, message, hint="Cast it in a view.")
    return column


def only_time(session: Session, table: Known, joined_by: Sequence[str], is_lookup: bool) -> str | None:
    """Return the one column that can date the rows, or None. Several are an error."""
    dates = table.dates
    if is_lookup:  # Such a table often has a date for a later event, such as cancelled_at.
        dates = [each for each in dates if not is_overwritten(each) and _is_complete(session, table, each)]
    elif len(dates) > 1 and (first := _first_date(session, table, joined_by)):
        dates = [first]
    if len(dates) > 1:
        listed = ", ".join(names.shown(each.name) for each in dates)
        hint = f"Name the one that tells when a row came to be: {table.request.long_form(time=dates[0].name)}."
        if is_lookup:
            hint += f" If every row has always been there: {table.request.long_form(static=True)}."
        message = f"the related table {table.relation} has several date columns"
        raise PgKerasError(errors.INVALID_PARAMETER, message, f"They are: {listed}.", hint)
    return dates[0].name if dates else None


def _first_date(session: Session, table: Known, joined_by: Sequence[str]) -> Column | None:
    """Return the only lasting date that every event has, if no other date precedes it.

    A date that never varies within a key, such as a customer's birthday, is not that of the events.
    """
    relation = table.relation.sql
    complete = [each for each in table.dates if not is_overwritten(each) and _is_complete(session, table, each)]
    if len(complete) != 1:
        return None
    (first,) = complete
    precedes = " OR ".join(
        f"{each.sql} < {first.sql}{'::date' if each.base == 'date' else ''}" for each in table.dates if each != first
    )
    if session.rows(f"SELECT 1 FROM {relation} WHERE {precedes} LIMIT 1"):
        return None
    listed = ", ".join(map(names.identifier, joined_by))
    varies = f"SELECT 1 FROM {relation} GROUP BY {listed} HAVING min({first.sql}) < max({first.sql}) LIMIT 1"
    return first if session.rows(varies) or keys.are_unique(session, table.relation, joined_by) else None
