"""Creating, refilling and dropping the tables that pgkeras writes."""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from pgkeras.db import carrier, catalog, replication
from pgkeras.db.dialect import dialect, plain_storage
from pgkeras.db.names import Table, find, identifier
from pgkeras.db.session import Session
from pgkeras.errors import OBJECT_IN_USE, PgKerasError

Columns = Mapping[str, str]
"""Names and SQL types, in order."""

_SQL_TYPE_NAME = re.compile(
    r"(smallint|int|integer|bigint|real|double|numeric|boolean|bit|character|varchar|time|timestamp|interval|serial)\b"
)
_LOCK_CLASS = 0x70676B73  # "pgks": the first key of every advisory lock that pgkeras takes.


def create(
    session: Session, table: Table, columns: Columns, placement: str | None = None, key: Sequence[str] = ()
) -> None:
    """`placement` is one of the dialect's clauses; by default every site can read the table.

    `key` names the columns by which a subscriber finds a row. A table with a json column needs one.
    """
    definitions = ", ".join(f"{identifier(name)} {_qualified(sql_type)}" for name, sql_type in columns.items())
    placement = dialect(session).replication() if placement is None else placement
    with plain_storage(session):
        session.run(f"CREATE TABLE {table.sql} ({definitions}) {placement}")
    for name, sql_type in columns.items():
        if sql_type == "bytea":  # Floats do not compress, and only uncompressed values can be read in slices.
            session.run(f"ALTER TABLE {table.sql} ALTER {identifier(name)} SET STORAGE EXTERNAL")
    replication.add_identity(session, table, key)


def add_column(session: Session, table: Table, name: str, sql_type: str) -> None:
    session.run(f"ALTER TABLE {table.sql} ADD {identifier(name)} {_qualified(sql_type)}")


def make_empty(session: Session, table: Table, columns: Columns, key: Sequence[str] = ()) -> None:
    """Leave an empty table with these columns. One that has them stays, with its grants and its readers."""
    relation = find(session, table)
    if relation and catalog.column_names(session, relation) == list(columns):
        replication.delete_rows(session, relation)
        return
    if relation:
        drop(session, table)
    create(session, table, columns, key=key)


def insert(session: Session, table: Table, columns: Columns, row: Mapping[str, Any]) -> None:
    """Insert one row, which may hold weights. Columns that it lacks are NULL."""
    carrier.inserter(session, table, columns).run(*(row.get(name) for name in columns))


def drop(session: Session, table: Table) -> None:
    session.run(f"DROP TABLE {table.sql}")


def lock_name(session: Session, table: Table, what: str = "model") -> None:
    """Claim a table's name until the transaction ends, without waiting and without blocking readers."""
    key = zlib.crc32(table.sql.encode()) - 2**31
    if table.schema != "pg_temp" and not session.value(
        "SELECT pg_try_advisory_xact_lock($1::int, $2::int)", _LOCK_CLASS, key
    ):
        raise PgKerasError(
            OBJECT_IN_USE,
            f"another transaction is writing the {what} {table}",
            hint="Wait for it to end, or choose another name.",
        )


def _qualified(sql_type: str) -> str:
    """Greenplum's segments read a type's name under the caller's search_path, unless SQL itself has that name."""
    return sql_type if "." in sql_type or _SQL_TYPE_NAME.match(sql_type) else f"pg_catalog.{sql_type}"
