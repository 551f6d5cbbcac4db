"""load_keras_model, delete_keras_model, and reading the table that they keep."""

from __future__ import annotations

import secrets
from collections.abc import Sequence

from pgkeras import errors
from pgkeras.db import catalog, locks, names, ownership, tables
from pgkeras.db.dialect import dialect, write
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.protocol import PART_BYTES
from pgkeras.spec.params import invalid

_COLUMNS = {
    "model_id": "integer",
    "model_arch": "json",
    "model_weights": "bytea",
    "name": "text",
    "description": "text",
    "__internal_madlib_id__": "text",
}


@entry
def load(
    session: Session,
    table_name: str | None,
    model_arch: str | None,
    name: str | None,
    description: str | None,
    payload: bytes | None = None,
) -> None:
    if model_arch is None:
        raise PgKerasError(errors.NULL_NOT_ALLOWED, "model_arch must not be NULL")
    if names.look_up(session, table_name, "output") is None:
        placement = dialect(session).distribution("model_id")
        tables.create(session, names.destination(session, table_name), _COLUMNS, placement, ownership.ARCHITECTURES)
    table = _locked(session, table_name)
    model_id = session.value(f"SELECT coalesce(max(model_id), 0) + 1 FROM {table.sql}")
    row = {
        "model_id": model_id,
        "model_arch": model_arch,
        "model_weights": payload,
        "name": name,
        "description": description,
        "__internal_madlib_id__": f"__madlib_{secrets.token_hex(12)}__",
    }
    tables.insert(session, table, _COLUMNS, row)
    session.info(f"added model id {model_id} to {table}")


@entry
def delete(session: Session, table_name: str | None, model_id: int | None) -> None:
    table = _locked(session, table_name)
    (known_id,) = require_ids(session, table, [model_id])
    write(session, f"DELETE FROM {table.only_sql} WHERE model_id OPERATOR(pg_catalog.=) {known_id}")
    if tables.drop_if_empty(session, table, ownership.ARCHITECTURES):
        session.info(f"dropped {table}, which is now empty")


def architecture_table(session: Session, name: str | None) -> Relation:
    table = names.existing(session, name)
    needed = ["model_id", "model_arch", "model_weights"]
    catalog.require_columns(session, table, needed, "An architecture table, from load_keras_model, has it.")
    return table


def require_ids(session: Session, table: Relation, model_ids: Sequence[int | None] | None) -> list[int]:
    """Return the distinct ids in order, each of which the table must have."""
    if not model_ids or not all(type(model_id) is int for model_id in model_ids):
        raise invalid("model ids", "given, and not NULL")
    present = {row["model_id"] for row in session.rows(f"SELECT model_id FROM {table.sql}")}
    for model_id in model_ids:
        if model_id not in present:
            raise PgKerasError(errors.UNDEFINED_OBJECT, f"model id {model_id} does not exist in {table}")
    return sorted(present.intersection(model_ids))


def read(session: Session, table: Relation, model_id: int | None) -> tuple[str, list[bytes]]:
    """Return an architecture's JSON, and the parts of any weights stored with it."""
    (known_id,) = require_ids(session, table, [model_id])
    source = f"FROM {table.sql} WHERE model_id = {known_id}"
    rows = session.rows(f"SELECT model_arch::text AS json, length(model_weights) AS size {source}")
    if len(rows) > 1:
        raise PgKerasError(errors.DATA_EXCEPTION, f"{table} has several rows with model id {model_id}")
    parts = [
        session.value(f"SELECT substring(model_weights FROM {offset + 1} FOR {PART_BYTES}) {source}")
        for offset in range(0, rows[0]["size"] or 0, PART_BYTES)
    ]
    return rows[0]["json"] or "null", parts


def _locked(session: Session, name: str | None) -> Relation:
    """Lock the table against other writers, which could take the same id or add to a table that is being dropped."""
    table = architecture_table(session, name)
    locks.lock_against_writers(session, table)
    return table
