"""Reserving a table or its name until the transaction ends."""

from __future__ import annotations

import zlib

from pgkeras import errors
from pgkeras.db import names, snapshots
from pgkeras.db.names import Relation, Table
from pgkeras.db.replacing import changed_meanwhile
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

_LOCK_CLASS = 0x70676B73  # These bytes spell "pgks". They are the first key of every advisory lock that pgkeras takes.


def lock_against_writers(session: Session, table: Relation) -> None:
    lock_table(session, table, "SHARE ROW EXCLUSIVE")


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


def lock_table(session: Session, table: Relation, mode: str) -> None:
    if table.present_name:
        raise changed_meanwhile(table)
    try:
        names.hold(session, table, mode)
    except snapshots.StaleNameError:  # A second look at the same snapshot would only repeat the work.
        raise changed_meanwhile(table) from None
