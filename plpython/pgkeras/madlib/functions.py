"""load_custom_function, load_top_k_accuracy_function and delete_custom_function."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.db import catalog, functions, locks, names, ownership, summaries, tables, trust
from pgkeras.db.dialect import write
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.madlib import outputs
from pgkeras.madlib.training import require_positive
from pgkeras.spec.calls import parse_call
from pgkeras.spec.messages.tools import CheckFunction, PickleTopK
from pgkeras.spec.params import invalid


@entry
def load(
    session: Session, object_table: str | None, name: str | None, description: str | None, payload: bytes | None = None
) -> None:
    _require_superuser(session)
    if not payload or name is None:
        raise PgKerasError(errors.NULL_NOT_ALLOWED, "a custom function needs an object and a name")
    if parse_call(name, "metric").name != name:
        raise invalid("name", "made of letters, digits and underscores")
    with cluster_job(session) as cluster:
        cluster.ask_here(CheckFunction(name, payload))

    new = summaries.function_table(session, object_table)
    if names.find(session, new) is None:
        tables.create(
            session,
            names.destination(session, str(new)),
            {**functions.COLUMNS, "id": "serial"},
            purpose=ownership.FUNCTIONS,
        )
        write(session, f"GRANT SELECT ON {new.sql} TO PUBLIC")
    table = _locked(session, object_table)
    functions.require_trusted(session, table)
    if session.value(f"SELECT count(*) FROM {table.sql} WHERE lower(name) = lower($1)", name):
        raise PgKerasError(errors.DUPLICATE_OBJECT, f'custom function "{name}" already exists in {table}')
    row = {"id": outputs.next_serial(session, table, "id"), "name": name, "description": description, "object": payload}
    tables.insert(session, table, functions.COLUMNS, row)
    session.info(f'added the function "{name}" to {table}')


@entry
def load_top_k(session: Session, object_table: str | None, k: int | None) -> None:
    _require_superuser(session)
    k = require_positive("k", k)
    name = f"top_{k}_accuracy"
    with cluster_job(session) as cluster:
        pickled = bytes(cluster.ask_here(PickleTopK(k)).payload)
    load(session, object_table, name, f"returns {name}", pickled)


@entry
def delete(session: Session, object_table: str | None, id_or_name: int | str | None) -> None:
    _require_superuser(session)
    table = _locked(session, object_table)
    catalog.require_columns(session, table, functions.COLUMNS, "An object table, from load_custom_function, has it.")
    condition = "id = $1" if isinstance(id_or_name, int) else "lower(name) = lower($1)"
    found = session.rows(f"SELECT name FROM {table.only_sql} WHERE {condition}", id_or_name)
    if not found:
        raise PgKerasError(errors.UNDEFINED_OBJECT, f"custom function {id_or_name!r} does not exist in {table}")
    for row in found:
        write(session, f"DELETE FROM {table.only_sql} WHERE name OPERATOR(pg_catalog.=) {literal(row['name'])}")
    if tables.drop_if_empty(session, table, ownership.FUNCTIONS):
        session.info(f"dropped {table}, which is now empty")


def _locked(session: Session, object_table: str | None) -> Relation:
    table = functions.existing_table(session, object_table)
    locks.lock_against_writers(session, table)
    return table


def _require_superuser(session: Session) -> None:
    reason = "A custom function is code, and runs as the server's user."
    trust.require_superuser(session, "store or delete a custom function", reason)
