"""The one way to create, replace and drop a table. Nothing here removes a row that is not pgkeras's to remove."""

from __future__ import annotations

import dataclasses
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from pgkeras import errors
from pgkeras.db import carrier, catalog, names, ownership, replication, snapshots
from pgkeras.db.dialect import dialect, plain_storage, write
from pgkeras.db.names import Destination, Relation, Table, find, identifier
from pgkeras.db.ownership import OutputPurpose, Purpose
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

Columns = Mapping[str, str]
"""Names and SQL types, in order."""

_SQL_TYPE_NAME = re.compile(
    r"(smallint|int|integer|bigint|real|double|numeric|boolean|bit|character|varchar|time|timestamp|interval|serial)\b"
)
_UNIQUE_VIOLATION = "23505"
_LOCK_CLASS = 0x70676B73  # "pgks": the first key of every advisory lock that pgkeras takes.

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


def create(
    session: Session, table: Table, columns: Columns, placement: str | None = None, purpose: Purpose | None = None
) -> None:
    """Fails if the name is taken. Only a table with a `purpose` can be replaced or dropped later.

    `placement` is one of the dialect's clauses; by default every site can read the table.
    """
    definitions = ", ".join(f"{identifier(name)} {_qualified(sql_type)}" for name, sql_type in columns.items())
    placement = dialect(session).replication() if placement is None else placement
    statements = [f"CREATE TABLE {table.sql} ({definitions}) {placement}", *_storage_statements(table, columns)]
    if purpose:
        statements.append(ownership.marking_sql(table, purpose))
    if not isinstance(purpose, OutputPurpose):  # Its ids may repeat, and comparing whole rows takes quadratic time.
        key = purpose.key if purpose and columns.keys() >= set(purpose.key) else ()
        statements += replication.identity_statements(session, table, key)
    with plain_storage(session):
        write(session, *statements)
    session.drop_if_undone(table.sql)


def add_constraint(session: Session, table: Table, constraint: str) -> None:
    write(session, f"ALTER TABLE {table.sql} ADD {constraint}")


def claim(session: Session, table: Destination, purpose: Purpose, hint: str | None = None) -> Relation | None:
    """Reserve the name, and check that the table can be written. Returns the one that would be replaced.

    A call does this before its work, so that none is wasted. `hint` is for a name that is taken.
    """
    lock_name(session, table)
    existing = find_written(session, table)
    if not table.replace:
        names.require_absent(session, table, hint)
    if existing:
        _require_replaceable(session, existing, purpose)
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
        raise _changed_meanwhile(table) if was_unseen else error from None


def find_written(session: Session, table: Table) -> Relation | None:
    """Like `find`, for a table that is to be written. It must be the one that has the name now."""
    existing = find(session, table)
    if existing and existing.present_name:
        raise _changed_meanwhile(table)
    if existing and dialect(session).is_partitioned(session, existing):
        return dataclasses.replace(existing, kind="p")
    return existing


def delete_rows(session: Session, table: Relation, purpose: Purpose) -> None:
    """Those of the table itself, and not of the tables that inherit from it."""
    _lock(session, table, "ROW EXCLUSIVE")
    _require_replaceable(session, table, purpose)
    if replication.must_truncate(session, table, purpose):
        session.notice(replication.truncation_notice(table, purpose))
        write(session, f"TRUNCATE {table.own_rows}")
    elif not _delete(session, table) and _may_hold_unseen_rows(session, table):
        if not session.value("SELECT has_table_privilege($1::oid, 'TRUNCATE')", table.oid):
            raise _changed_meanwhile(table)
        write(session, f"TRUNCATE {table.own_rows}")
    if _diverts_rows(session, table) and session.rows(f"SELECT 1 FROM {table.own_rows} LIMIT 1"):
        raise cannot_replace(table, "A trigger or a rule keeps its rows from being deleted, so they would be doubled.")


def insert(session: Session, table: Table, columns: Columns, row: Mapping[str, Any]) -> None:
    """Insert one row, which may hold weights. Columns that it lacks are NULL."""
    carrier.inserter(session, table, columns).run(*(row.get(name) for name in columns))


def drop(session: Session, tables: Mapping[Relation, Purpose]) -> None:
    """Fails if anything else depends on one of them. The rows of the first show whether it was written meanwhile."""
    for table, purpose in tables.items():
        require_ours(session, table, purpose, "dropped")
        _lock(session, table, "ACCESS EXCLUSIVE")
        require_ours(session, table, purpose, "dropped")
    first = next(iter(tables))
    if snapshots.is_fixed(session):
        # The server refuses to touch a row that a later transaction has deleted.
        seen = session.run(dialect(session).touching_rows(first.own_rows))
        if not seen and _may_hold_unseen_rows(session, first):
            raise _changed_meanwhile(first)
    write(session, f"DROP TABLE {', '.join(table.sql for table in tables)}")


def drop_if_empty(session: Session, table: Relation, purpose: Purpose) -> bool:
    """The caller has locked out other writers."""
    if not (is_known_empty(session, table) and ownership.is_ours(session, table, purpose)):
        return False
    drop(session, {table: purpose})
    return True


def is_known_empty(session: Session, table: Relation) -> bool:
    """False also if the snapshot or a policy may hide rows."""
    if session.rows(f"SELECT 1 FROM {table.sql} LIMIT 1") or _obstacles(session, table)["hides_rows"]:
        return False
    return not _may_hold_unseen_rows(session, table)


def lock_against_writers(session: Session, table: Relation) -> None:
    _lock(session, table, "SHARE ROW EXCLUSIVE")


def lock_name(session: Session, table: Table, to_copy: bool = False) -> None:
    """Claim a table's name until the transaction ends, without waiting and without blocking readers.

    Several transactions can claim it `to_copy` the table.
    """
    lock = "pg_try_advisory_xact_lock_shared" if to_copy else "pg_try_advisory_xact_lock"
    key = _lock_key(table)
    if table.schema != "pg_temp" and not session.value(f"SELECT {lock}($1::int, $2::int)", _LOCK_CLASS, key):
        hint = "Wait for it to end, or choose another name."
        raise PgKerasError(errors.OBJECT_IN_USE, f"another transaction is writing or copying {table}", hint=hint)


def writer_of(session: Session, table: Table) -> int | None:
    """Return the process id of the backend that has claimed this name, if one has."""
    pid: int | None = session.value(
        """SELECT min(pid) FROM pg_locks WHERE locktype = 'advisory' AND classid = $1::oid AND objid = $2::oid
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database())""",
        _LOCK_CLASS,
        _lock_key(table) % 2**32,
    )
    return pid


def _lock_key(table: Table) -> int:
    return zlib.crc32(Table(table.schema, table.name).sql.encode()) - 2**31


def require_ours(session: Session, table: Relation, purpose: Purpose, fate: str) -> None:
    if table.present_name:
        raise _changed_meanwhile(table)
    if ownership.is_ours(session, table, purpose):
        return
    hint = "Choose another name." if fate == "replaced" else "Use DROP TABLE or ALTER TABLE."
    if (table.kind == "p" or purpose.has_its_columns(session, table)) and not ownership.marks_of(session, table):
        hint += f" If its rows may go, mark it first: {ownership.marking_sql(table, purpose)};"
    raise PgKerasError(
        errors.WRONG_OBJECT_TYPE,
        f"{table} is not {purpose.noun}, so it will not be {fate}",
        "Neither pgkeras nor MADlib made it for that purpose.",
        hint,
    )


def _diverts_rows(session: Session, table: Relation) -> bool:
    """Whether a trigger or a rule might keep a statement from doing as it says."""
    return bool(session.value("SELECT relhastriggers OR relhasrules FROM pg_class WHERE oid = $1::oid", table.oid))


def cannot_replace(table: Table, reason: str, hint: str = "Choose another name.") -> PgKerasError:
    return PgKerasError(errors.PREREQUISITE_STATE, f"cannot replace the rows of {table}", reason, hint)


def _require_replaceable(session: Session, table: Relation, purpose: Purpose) -> None:
    require_ours(session, table, purpose, "replaced")
    obstacles = _obstacles(session, table)
    # The table's row type has its present columns, whatever the snapshot shows.
    if list(session.rows(f"SELECT (NULL::{table.sql}).*")[0]) != catalog.column_names(session, table):
        raise _changed_meanwhile(table)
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


def _lock(session: Session, table: Relation, mode: str) -> None:
    if table.present_name:
        raise _changed_meanwhile(table)
    try:
        names.hold(session, table, mode)
    except snapshots.StaleNameError:  # A second look at the same snapshot would only repeat the work.
        raise _changed_meanwhile(table) from None


def _delete(session: Session, table: Relation) -> bool:
    """Whether there were rows to delete."""
    statement = f"DELETE FROM {table.own_rows}"
    if not (snapshots.is_fixed(session) and dialect(session).enforces_foreign_keys):
        return write(session, statement) > 0
    # The snapshot hides a foreign key that was added since. Only EXPLAIN shows that its trigger has fired.
    with dialect(session).callers_search_path(session):
        plans = json.loads(session.value(f"EXPLAIN (ANALYZE, TIMING off, FORMAT json) {statement}"))
    plans = [plan for plan in plans if isinstance(plan, dict)]  # A rule can leave a word in the place of one.
    fired = [trigger["Trigger Name"] for plan in plans for trigger in plan["Triggers"]]
    if session.rows("SELECT unnest($1) EXCEPT SELECT tgname::text FROM pg_trigger", fired):
        raise _changed_meanwhile(table)
    return any(scan["Actual Rows"] for plan in plans for scan in plan["Plan"].get("Plans", []))


def _may_hold_unseen_rows(session: Session, table: Relation) -> bool:
    """For a table in which the snapshot shows no row."""
    is_used = "SELECT pg_relation_size(oid) > 0 OR relhassubclass FROM pg_class WHERE oid = $1::oid"
    return snapshots.is_fixed(session) and session.value(is_used, table.oid)


def _changed_meanwhile(table: Table) -> PgKerasError:
    message = f"{table} may have changed after the snapshot of this transaction was taken"
    return PgKerasError(errors.SERIALIZATION_FAILURE, message, hint="Run it again, or run it under READ COMMITTED.")


def _reshape(session: Session, table: Relation, purpose: Purpose, columns: Columns, placement: str | None) -> None:
    """Readers tell a model's layout by its columns, so those of another layout must go."""
    present = {column.name: column.type_sql for column in catalog.columns(session, table)}
    wanted = {name: catalog.spelt_type(sql_type) for name, sql_type in columns.items()}
    added = {name: sql_type for name, sql_type in columns.items() if present.get(name) != wanted[name]}
    dropped = [name for name in present if name in added or (name not in columns and purpose.is_own_column(name))]
    changes = [f"DROP {identifier(name)}" for name in dropped]
    changes += [f"ADD {identifier(name)} {_qualified(sql_type)}" for name, sql_type in added.items()]
    if not changes:
        return
    session.notice(f"the columns of {table} change, so its readers must wait for this transaction")
    statements = [f"ALTER TABLE {table.sql} {', '.join(changes)}", *_storage_statements(table, added)]
    if not ownership.marks_of(session, table):  # Its new columns may match no signature.
        statements.append(ownership.marking_sql(table, purpose))
    if placement is None and not dialect(session).sites_can_read(session, table):
        statements.append(f"ALTER TABLE {table.sql} SET {dialect(session).replication()}")
    write(session, *statements)


def _storage_statements(table: Table, columns: Columns) -> Sequence[str]:
    """Floats do not compress, and only uncompressed values can be read in slices."""
    return [
        f"ALTER TABLE {table.sql} ALTER {identifier(name)} SET STORAGE EXTERNAL"
        for name, sql_type in columns.items()
        if sql_type == "bytea"
    ]


def _qualified(sql_type: str) -> str:
    """The server reads a type's name under the caller's search_path, unless SQL itself has that name."""
    return sql_type if "." in sql_type or _SQL_TYPE_NAME.match(sql_type) else f"pg_catalog.{sql_type}"
