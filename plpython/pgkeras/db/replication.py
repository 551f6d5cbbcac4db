"""A published table takes a DELETE only if it has a replica identity, by which subscribers find the row."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras import errors
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation, Table, identifier
from pgkeras.db.session import Row, Session
from pgkeras.errors import PgKerasError

_BLOCKING_PUBLICATIONS = """
SELECT p.pubname, pubtruncate FROM pg_publication p JOIN pg_publication_tables t ON t.pubname = p.pubname
WHERE pubdelete AND schemaname = $2 AND tablename = $3 AND NOT EXISTS (
    SELECT 1 FROM pg_class c LEFT JOIN pg_index ON indrelid = c.oid
    WHERE c.oid = $1::oid AND (relreplident = 'f' OR indisreplident OR relreplident = 'd' AND indisprimary)
)
"""
_ADD_KEY = (
    "On the publisher and on each subscriber, add a primary key: "
    "(fit_id) to a model, (model) to its _summary, and (fit_id, section, part) to its _state."
)


def add_identity(session: Session, table: Table, key: Sequence[str]) -> None:
    """Without a key it is the whole row, which a subscriber cannot compare if a column is json."""
    if not dialect(session).has_publications or table.schema.startswith("pg_temp"):
        return
    if key:
        session.run(f"ALTER TABLE {table.sql} ADD PRIMARY KEY ({', '.join(map(identifier, key))})")
    else:
        session.run(f"ALTER TABLE {table.sql} REPLICA IDENTITY FULL")


def delete_rows(session: Session, table: Relation) -> None:
    """A published table with no identity, as 0.1.0 made them, is truncated.

    Giving it a key here would stop every subscription whose own copy of the table has none.
    """
    if not _blocking_publications(session, table):
        session.run(f"DELETE FROM {table.sql}")
        return
    require_emptiable(session, table)
    session.notice(f"{table} is published without a key, so readers must wait for this transaction. {_ADD_KEY}")
    session.run(f"TRUNCATE {table.sql}")


def require_emptiable(session: Session, table: Relation) -> None:
    for publication in _blocking_publications(session, table):
        if not publication["pubtruncate"]:
            obstacle = f'The publication "{publication["pubname"]}" does not publish TRUNCATE'
        elif not session.value("SELECT has_table_privilege($1::oid, 'TRUNCATE')", table.oid):
            obstacle = "You lack the TRUNCATE privilege"
        else:
            continue
        raise PgKerasError(
            errors.PREREQUISITE_STATE,
            f"cannot replace the rows of {table}, which is published and has no replica identity",
            f"{obstacle}, which is the other way to empty it.",
            _ADD_KEY,
        )


def _blocking_publications(session: Session, table: Relation) -> list[Row]:
    """Those that make the server refuse a DELETE."""
    if not dialect(session).has_publications:
        return []
    return session.rows(_BLOCKING_PUBLICATIONS, table.oid, table.schema, table.name)
