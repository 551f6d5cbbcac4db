"""A published table takes a DELETE only if it has a replica identity, by which subscribers find the row."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras import errors
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation, Table, identifier
from pgkeras.db.ownership import OutputPurpose, Purpose
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

# The whole row will do as the identity of a small table, unless it has a type without equality, such as json.
_PUBLICATIONS_WITHOUT_IDENTITY = """
SELECT p.pubname, pubtruncate FROM pg_publication p JOIN pg_publication_tables t ON t.pubname = p.pubname
WHERE pubdelete AND schemaname = $2 AND tablename = $3 AND NOT EXISTS (
    SELECT 1 FROM pg_class c LEFT JOIN pg_index ON indrelid = c.oid
    WHERE c.oid = $1::oid AND (
        indisreplident OR relreplident IN ('d', 'f') AND indisprimary AND indimmediate
        OR relreplident = 'f' AND $4 AND NOT EXISTS (
            SELECT 1 FROM pg_attribute WHERE attrelid = c.oid AND atttypid = 'json'::regtype
        )
    )
)
"""


def identity_statements(session: Session, table: Table, key: Sequence[str]) -> list[str]:
    """Return the statements that set the table's replica identity. Without a key, the identity is the whole row."""
    if not dialect(session).has_publications or table.schema.startswith("pg_temp"):
        return []
    identity = f"ADD PRIMARY KEY ({', '.join(map(identifier, key))})" if key else "REPLICA IDENTITY FULL"
    return [f"ALTER TABLE {table.sql} {identity}"]


def must_truncate(session: Session, table: Relation, purpose: Purpose) -> bool:
    """Return whether the table is published with no usable replica identity. Fail if it cannot be truncated either.

    Giving it a key here would stop every subscription whose own copy of the table has none.
    """
    if not dialect(session).has_publications:
        return False
    is_small = not isinstance(purpose, OutputPurpose)
    publications = session.rows(_PUBLICATIONS_WITHOUT_IDENTITY, table.oid, table.schema, table.name, is_small)
    for publication in publications:
        if not publication["pubtruncate"]:
            obstacle = f'The publication "{publication["pubname"]}" does not publish TRUNCATE'
        elif not session.value("SELECT has_table_privilege($1::oid, 'TRUNCATE')", table.oid):
            obstacle = "You lack the TRUNCATE privilege"
        else:
            continue
        raise PgKerasError(
            errors.PREREQUISITE_STATE,
            f"cannot replace the rows of {table}, which is published and has no key",
            f"{obstacle}, which is the other way to empty it.",
            _add_key(purpose),
        )
    return bool(publications)


def truncation_notice(table: Relation, purpose: Purpose) -> str:
    return f"{table} is published without a key, so readers must wait for this transaction. {_add_key(purpose)}"


def _add_key(purpose: Purpose) -> str:
    columns = f" on ({', '.join(purpose.key)})" if purpose.key else ""
    return f"On the publisher and on each subscriber, add a primary key{columns}."
