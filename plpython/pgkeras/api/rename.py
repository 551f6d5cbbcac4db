"""madlib_rename."""

from __future__ import annotations

from pgkeras.api.copy import PURPOSES, claimed_tables
from pgkeras.db import replacing, store
from pgkeras.db.dialect import write
from pgkeras.db.names import Relation, Table, identifier, literal
from pgkeras.db.scratch import scratch_name
from pgkeras.db.session import Session
from pgkeras.entry import entry


@entry
def rename(session: Session, model: str | None, to: str | None) -> str:
    model_tables = claimed_tables(session, model)
    for suffix, table in model_tables.items():
        replacing.require_ours(session, table, PURPOSES[suffix], "renamed")
    hint = "Choose another name. To put a model in another model's place, use madlib_copy with replace := true."
    new = store.claim(session, to, False, list(model_tables)[1:], hint)
    for suffix, table in model_tables.items():
        _move_table(session, table, new.sibling(suffix))
    if "_summary" in model_tables:
        write(session, f"UPDATE ONLY {new.sibling('_summary').sql} SET model = {literal(str(new))}")
    return str(new)


def _move_table(session: Session, table: Relation, new: Table) -> None:
    moved: Table = table
    statements = []
    if table.schema != new.schema:  # The move uses names that nothing in either schema has.
        indexes = session.rows("SELECT indexrelid::regclass::text AS name FROM pg_index WHERE indrelid = $1", table.oid)
        moved = Table(new.schema, scratch_name().name)
        statements = [
            *(f"ALTER INDEX {index['name']} RENAME TO {scratch_name().name}" for index in indexes),
            f"ALTER TABLE {table.sql} RENAME TO {moved.name}",
            f"ALTER TABLE {Table(table.schema, moved.name).sql} SET SCHEMA {identifier(new.schema)}",
        ]
    write(session, *statements, f"ALTER TABLE {moved.sql} RENAME TO {identifier(new.name)}")
