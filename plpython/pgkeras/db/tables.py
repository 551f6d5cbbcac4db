"""The one way to create, replace and drop a table. Nothing here removes a row that is not pgkeras's to remove."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pgkeras import errors
from pgkeras.db import carrier, catalog, names, ownership, replication, snapshots
from pgkeras.db.dialect import dialect, plain_storage, write
from pgkeras.db.locks import lock_name, lock_table
from pgkeras.db.names import Destination, Relation, Table, find, identifier
from pgkeras.db.ownership import OutputPurpose, Purpose
from pgkeras.db.replacing import (
    cannot_replace,
    changed_meanwhile,
    diverts_rows,
    is_known_empty,
    may_hold_unseen_rows,
    require_ours,
    require_replaceable,
)
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

Columns = Mapping[str, str]
"""This maps the columns' names to their SQL types, in order."""

_SQL_TYPE_NAME = re.compile(
    r"(smallint|int|integer|bigint|real|double|numeric|boolean|bit|character|varchar|time|timestamp|interval|serial)\b"
)
_UNIQUE_VIOLATION = "23505"


def create(
    session: Session, table: Table, columns: Columns, placement: str | None = None, purpose: Purpose | None = None
) -> None:
    """Create a table, or fail if the name is taken. Only a table with a `purpose` can be replaced or dropped later.

    `placement` is one of the dialect's clauses; by default every site can read the table.
    """
    definitions = ", ".join(f"{identifier(name)} {_qualified(sql_type)}" for name, sql_type in columns.items())
    placement = dialect(session).replication() if placement is None else placement
    statements = [f"CREATE TABLE {table.sql} ({definitions}) {placement}", *_storage_statements(table, columns)]
    if purpose:
        statements.append(ownership.marking_sql(table, purpose))
    # An output table's ids may repeat, and comparing whole rows takes quadratic time.
    if not isinstance(purpose, OutputPurpose):
        key = purpose.key if purpose and columns.keys() >= set(purpose.key) else ()
        statements += replication.identity_statements(session, table, key)
    with plain_storage(session):
        write(session, *statements)
    session.drop_if_undone(table.sql)


def add_constraint(session: Session, table: Table, constraint: str) -> None:
    write(session, f"ALTER TABLE {table.sql} ADD {constraint}")


def claim(session: Session, table: Destination, purpose: Purpose, hint: str | None = None) -> Relation | None:
    """Reserve the name, and check that the table can be written. Return the table that would be replaced.

    A call does this before its work, so that none is wasted. `hint` is for a name that is taken.
    """
    lock_name(session, table)
    existing = find_written(session, table)
    if not table.replace:
        names.require_absent(session, table, hint)
    if existing:
        require_replaceable(session, existing, purpose)
    return existing


def make_empty(
    session: Session, table: Destination, purpose: Purpose, columns: Columns, placement: str | None = None
) -> None:
    """Leave an empty table that has these columns.

    One that is there stays, with its owner, grants, policies, views and readers, and any columns that a user added.
    """
    if table.replace and (existing := find_written(session, table)):
        delete_rows(session, existing, purpose)
        _reshape(session, existing, purpose, columns, placement)
        return
    try:
        create(session, table, columns, placement, purpose)
    except PgKerasError as error:
        was_unseen = table.replace and error.sqlstate in (errors.DUPLICATE_TABLE, _UNIQUE_VIOLATION)
        raise changed_meanwhile(table) if was_unseen else error from None


def find_written(session: Session, table: Table) -> Relation | None:
    """Find a table that is to be written. It must be the table that has the name now, whatever the snapshot shows."""
    existing = find(session, table)
    if existing and existing.present_name:
        raise changed_meanwhile(table)
    if existing and dialect(session).is_partitioned(session, existing):
        return dataclasses.replace(existing, relkind="p")
    return existing


def delete_rows(session: Session, table: Relation, purpose: Purpose) -> None:
    """Delete the table's rows, but not those of the tables that inherit from it."""
    lock_table(session, table, "ROW EXCLUSIVE")
    require_replaceable(session, table, purpose)
    if replication.must_truncate(session, table, purpose):
        session.notice(replication.truncation_notice(table, purpose))
        write(session, f"TRUNCATE {table.only_sql}")
    elif not _delete(session, table) and may_hold_unseen_rows(session, table):
        if not session.value("SELECT has_table_privilege($1::oid, 'TRUNCATE')", table.oid):
            raise changed_meanwhile(table)
        write(session, f"TRUNCATE {table.only_sql}")
    if diverts_rows(session, table) and session.rows(f"SELECT 1 FROM {table.only_sql} LIMIT 1"):
        raise cannot_replace(table, "A trigger or a rule keeps its rows from being deleted, so they would be doubled.")


def insert(session: Session, table: Table, columns: Columns, row: Mapping[str, Any]) -> None:
    """Insert one row, which may hold weights. Columns that it lacks are NULL."""
    carrier.inserter(session, table, columns).run(*(row.get(name) for name in columns))


def insert_many(session: Session, table: Table, columns: Columns, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, which may hold weights, in one statement."""
    carrier.array_inserter(session, table, columns).run(*([row[name] for row in rows] for name in columns))


def drop(session: Session, tables: Mapping[Relation, Purpose]) -> None:
    """Drop the tables, or fail if anything depends on them.

    The first one's rows show whether it was written meanwhile.
    """
    for table, purpose in tables.items():
        require_ours(session, table, purpose, "dropped")
        lock_table(session, table, "ACCESS EXCLUSIVE")
        require_ours(session, table, purpose, "dropped")
    first = next(iter(tables))
    if snapshots.is_fixed(session):
        # The server refuses to touch a row that a later transaction has deleted.
        seen = session.run(dialect(session).touching_rows(first.only_sql))
        if not seen and may_hold_unseen_rows(session, first):
            raise changed_meanwhile(first)
    write(session, f"DROP TABLE {', '.join(table.sql for table in tables)}")


def drop_if_empty(session: Session, table: Relation, purpose: Purpose) -> bool:
    """Drop the table if it has no rows. The caller has locked out other writers."""
    if not (is_known_empty(session, table) and ownership.is_ours(session, table, purpose)):
        return False
    drop(session, {table: purpose})
    return True


def _delete(session: Session, table: Relation) -> bool:
    """Delete the table's rows, and return whether there were any."""
    statement = f"DELETE FROM {table.only_sql}"
    if not (snapshots.is_fixed(session) and dialect(session).enforces_foreign_keys):
        return write(session, statement) > 0
    # The snapshot hides a foreign key that was added since. Only EXPLAIN shows that its trigger has fired.
    with dialect(session).callers_search_path(session):
        plans = json.loads(session.value(f"EXPLAIN (ANALYZE, TIMING off, FORMAT json) {statement}"))
    # A rule can make EXPLAIN give a word in the place of a plan.
    plans = [plan for plan in plans if isinstance(plan, dict)]
    fired = [trigger["Trigger Name"] for plan in plans for trigger in plan["Triggers"]]
    if session.rows("SELECT unnest($1) EXCEPT SELECT tgname::text FROM pg_trigger", fired):
        raise changed_meanwhile(table)
    return any(scan["Actual Rows"] for plan in plans for scan in plan["Plan"].get("Plans", []))


def _reshape(session: Session, table: Relation, purpose: Purpose, columns: Columns, placement: str | None) -> None:
    """Give the table these columns.

    Readers tell a model's layout by its columns, so those of another layout must go.
    """
    present = {column.name: column.type_sql for column in catalog.columns(session, table)}
    wanted = {name: catalog.spelt_type(sql_type) for name, sql_type in columns.items()}
    added = {name: sql_type for name, sql_type in columns.items() if present.get(name) != wanted[name]}
    dropped = [name for name in present if name in added or (name not in columns and purpose.is_our_column(name))]
    changes = [f"DROP {identifier(name)}" for name in dropped]
    changes += [f"ADD {identifier(name)} {_qualified(sql_type)}" for name, sql_type in added.items()]
    if not changes:
        return
    session.notice(f"the columns of {table} change, so its readers must wait for this transaction")
    statements = [f"ALTER TABLE {table.sql} {', '.join(changes)}", *_storage_statements(table, added)]
    # An unmarked table needs the mark now, since its new columns may match no signature.
    if not ownership.marks_of(session, table):
        statements.append(ownership.marking_sql(table, purpose))
    if placement is None and not dialect(session).sites_can_read(session, table):
        statements.append(f"ALTER TABLE {table.sql} SET {dialect(session).replication()}")
    write(session, *statements)


def _storage_statements(table: Table, columns: Columns) -> Sequence[str]:
    """Return statements that turn compression off.

    Floats do not compress, and only uncompressed values can be sliced.
    """
    return [
        f"ALTER TABLE {table.sql} ALTER {identifier(name)} SET STORAGE EXTERNAL"
        for name, sql_type in columns.items()
        if sql_type == "bytea"
    ]


def _qualified(sql_type: str) -> str:
    """Qualify a type's name, which the server would read under the caller's search_path unless it is an SQL keyword."""
    return sql_type if "." in sql_type or _SQL_TYPE_NAME.match(sql_type) else f"pg_catalog.{sql_type}"
