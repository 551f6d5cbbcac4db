"""Whether a table's rows are pgkeras's to remove, and whether removing them would do exactly that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pgkeras import errors
from pgkeras.db import catalog, ownership, replication, snapshots
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation, Table
from pgkeras.db.ownership import Purpose
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

# A partition has its own triggers, and other tables can refer to it.
_OBSTACLES = """
WITH RECURSIVE family(member) AS (
    SELECT $1::oid UNION
    SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = member JOIN pg_class ON oid = member AND relkind = 'p'
)
SELECT has_table_privilege($1::oid, 'DELETE') AND has_table_privilege($1::oid, 'INSERT') AS may_write,
       {hides_rows} AS hides_rows,
       (SELECT min(conrelid::regclass::text) FROM pg_constraint JOIN family ON confrelid = member
        WHERE confdeltype NOT IN ('a', 'r') AND conrelid <> confrelid) AS follower
"""


def is_known_empty(session: Session, table: Relation) -> bool:
    """Return whether the table is certainly empty. It is not if the snapshot or a policy may hide rows."""
    if session.rows(f"SELECT 1 FROM {table.sql} LIMIT 1") or _obstacles(session, table)["hides_rows"]:
        return False
    return not may_hold_unseen_rows(session, table)


def require_ours(session: Session, table: Relation, purpose: Purpose, fate: str) -> None:
    if table.present_name:
        raise changed_meanwhile(table)
    if ownership.is_ours(session, table, purpose):
        return
    hint = "Choose another name." if fate == "replaced" else "Use DROP TABLE or ALTER TABLE."
    if (table.relkind == "p" or purpose.has_its_columns(session, table)) and not ownership.marks_of(session, table):
        hint += f" If its rows may go, mark it first: {ownership.marking_sql(table, purpose)};"
    raise PgKerasError(
        errors.WRONG_OBJECT_TYPE,
        f"{table} is not {purpose.noun}, so it will not be {fate}",
        "Neither pgkeras nor MADlib made it for that purpose.",
        hint,
    )


def diverts_rows(session: Session, table: Relation) -> bool:
    """Return whether a trigger or a rule might keep a statement from doing as it says."""
    return bool(session.value("SELECT relhastriggers OR relhasrules FROM pg_class WHERE oid = $1::oid", table.oid))


def cannot_replace(table: Table, reason: str, hint: str = "Choose another name.") -> PgKerasError:
    return PgKerasError(errors.PREREQUISITE_STATE, f"cannot replace the rows of {table}", reason, hint)


def require_replaceable(session: Session, table: Relation, purpose: Purpose) -> None:
    require_ours(session, table, purpose, "replaced")
    obstacles = _obstacles(session, table)
    # The table's row type has its present columns, whatever the snapshot shows.
    if list(session.rows(f"SELECT (NULL::{table.sql}).*")[0]) != catalog.column_names(session, table):
        raise changed_meanwhile(table)
    if not obstacles["may_write"]:
        detail = "Replacing its rows needs the DELETE and INSERT privileges."
        raise PgKerasError(errors.INSUFFICIENT_PRIVILEGE, f"permission denied for table {table}", detail)
    if obstacles["hides_rows"]:
        reason = "Its row security applies to you, so some of its rows might stay beside the new ones."
        raise cannot_replace(table, reason, "Replace it as a role that its policies do not bind, such as its owner.")
    if follower := obstacles["follower"]:
        reason = f"A foreign key would carry the DELETE on to the rows of {follower}."
        raise cannot_replace(table, reason, "Make that key ON DELETE NO ACTION DEFERRABLE INITIALLY DEFERRED.")
    replication.must_truncate(session, table, purpose)


def _obstacles(session: Session, table: Relation) -> Mapping[str, Any]:
    return session.rows(_OBSTACLES.format(hides_rows=dialect(session).hides_rows), table.oid)[0]


def may_hold_unseen_rows(session: Session, table: Relation) -> bool:
    """Return whether a table that the snapshot shows as empty may have rows all the same."""
    is_used = "SELECT pg_relation_size(oid) > 0 OR relhassubclass FROM pg_class WHERE oid = $1::oid"
    return snapshots.is_fixed(session) and session.value(is_used, table.oid)


def changed_meanwhile(table: Table) -> PgKerasError:
    message = f"{table} may have changed after the snapshot of this transaction was taken"
    return PgKerasError(errors.SERIALIZATION_FAILURE, message, hint="Run it again, or run it under READ COMMITTED.")
