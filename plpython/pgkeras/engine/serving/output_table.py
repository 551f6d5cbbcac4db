"""The table that predictions, forecasts or embeddings are written to."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pgkeras import errors
from pgkeras.db import catalog, keys, locks, names, ownership, replacing, tables
from pgkeras.db.catalog import Column
from pgkeras.db.dialect import dialect, write
from pgkeras.db.names import Destination, Relation, Table, identifier, shown
from pgkeras.db.ownership import Purpose
from pgkeras.db.scratch import scratch_table
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

_EXISTS_HINT = "Pass replace := true to replace its rows, or choose another name."
_OBSTACLE_HINT = (
    "Pass the arguments of the call that made the table, or alter it to match. "
    "Keep columns of your own in a view or in another table."
)


@contextmanager
def filling(
    session: Session,
    table: Destination,
    purpose: Purpose,
    columns: tables.Columns,
    source: Relation,
    key: Column | None = None,
) -> Iterator[Table]:
    """Yield an empty table with these columns, for the block to fill.

    If `table` exists, that is a temporary one, so the old rows go only when all the new ones have been made.
    On a cluster a new table is distributed by the column `key`, so that a join on that moves no rows.
    """
    is_hashable = key is not None and (key.type_class in ("number", "time", "category") or key.base == "uuid")
    placement = dialect(session).distribution(key.sql if key and is_hashable else None)
    if table.replace and (existing := tables.find_written(session, table)):
        locks.lock_name(session, table)
        _require_compatible(session, existing, purpose, columns, source)
        _adopt_if_unused(session, existing, purpose)
    existing = tables.claim(session, table, purpose, _EXISTS_HINT)
    if existing is None:
        tables.make_empty(session, table, purpose, columns, placement)
        yield table
        return
    with scratch_table(session, columns, placement) as new_rows:
        yield new_rows
        tables.make_empty(session, table, purpose, columns, placement)
        listed = ", ".join(map(identifier, columns))
        write(session, f"INSERT INTO {table.sql} ({listed}) SELECT {listed} FROM {new_rows.sql}")
        _require_arrival(session, existing, new_rows)


def _require_compatible(
    session: Session, table: Relation, purpose: Purpose, columns: tables.Columns, source: Relation
) -> None:
    if obstacle := _obstacle(session, table, purpose, columns):
        hint = _OBSTACLE_HINT if ownership.is_ours(session, table, purpose) else "Choose another name."
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, f"cannot replace the rows of {table}", obstacle, hint)
    emptied = keys.tables_behind(session, table) if table.relkind == "p" else {table.oid}
    if emptied & keys.tables_behind(session, source):
        message = f"cannot replace the rows of {table}, because {source} reads them"
        raise PgKerasError(errors.INVALID_PARAMETER, message, hint="Choose another name.")


def _obstacle(session: Session, table: Relation, purpose: Purpose, wanted: tables.Columns) -> str | None:
    """Return why the table cannot be replaced. A column that this call would not write may hold a user's values."""
    if table.relkind not in "rp":
        return "It is not a table."
    names.hold(session, table)
    present = {column.name: column.type_sql for column in catalog.columns(session, table)}
    for name, sql_type in present.items():
        if name not in wanted:
            return f"Its column {shown(name)} is not among those of this call: {', '.join(map(shown, wanted))}."
        if sql_type != (needed := catalog.spelt_type(wanted[name])):
            return f"Its column {shown(name)} has type {sql_type}, and this call gives {needed}."
    lacking = [name for name in purpose.signatures[0].split() if name not in present]
    return f'It has no column "{lacking[0]}".' if lacking else None


def _adopt_if_unused(session: Session, table: Relation, purpose: Purpose) -> None:
    """Mark as an output an empty table that a user made to receive the rows. Only its owner can mark it."""
    if ownership.marks_of(session, table) or purpose.recognises(session, table):
        return
    is_owner = session.value("SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = $1::oid", table.oid)
    if is_owner and replacing.is_known_empty(session, table):
        write(session, ownership.marking_sql(table, purpose))
        # The table is checked again, because marking it waited for any writer.
        if not replacing.is_known_empty(session, table):
            raise replacing.cannot_replace(table, "Another transaction has just written to it.")


def _require_arrival(session: Session, table: Relation, new_rows: Relation) -> None:
    """Fail if the rows went to child tables, where they would pile up, since a refresh leaves those alone."""
    if table.relkind == "p" or not session.value("SELECT relhassubclass FROM pg_class WHERE oid = $1::oid", table.oid):
        return
    if session.value(f"SELECT (SELECT count(*) FROM ONLY {table.sql}) < (SELECT count(*) FROM {new_rows.sql})"):
        raise replacing.cannot_replace(
            table, "It passes new rows on to its child tables, where the old ones would stay."
        )
