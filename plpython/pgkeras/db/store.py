"""Writing a model's tables."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pgkeras import errors
from pgkeras.db import carrier, companions, discovery, models, replication, tables
from pgkeras.db.models import Model, StoredModel
from pgkeras.db.names import Table, destination, find, look_up, require_absent
from pgkeras.db.scratch import drop_scratch, scratch_table
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.spec import records

OWN_COLUMNS = {"format_version": "integer", "fit_id": "text", "encoding": "json", "training": "json"}
MODEL_COLUMNS = {"model_weights": "bytea", "model_arch": "json", **OWN_COLUMNS}
STATE_COLUMNS = {"fit_id": "text", "section": "text", "part": "integer", "bytes": "bytea"}

# pg_dump writes bytea as hex, and fails for the whole database on a value whose text passes 1 GB.
_MAX_INLINE_BYTES = 500 * 1000**2


def claim(
    session: Session, name: str | None, overwrite: bool, suffixes: Sequence[str], hint: str | None = None
) -> Table:
    """Reserve a model's name for this transaction, and check now that its tables can be written at the end."""
    found = look_up(session, name, "output") if overwrite else None
    table = Table(found.schema, found.name) if found else destination(session, name, max(companions.SUFFIXES, key=len))
    tables.lock_name(session, table)
    if overwrite or not find(session, table):
        companions.require_unclaimed(session, table)
    for suffix in ("", *suffixes):
        if overwrite:
            _require_replaceable(session, table, suffix)
        else:
            require_absent(session, table.sibling(suffix), hint)
    return table


def owns_sibling(session: Session, table: Table, suffix: str) -> bool:
    """Whether the table with this suffix exists and is a model's, not a user's table that shares the name."""
    relation = find(session, table.sibling(suffix))
    return relation is not None and companions.has_its_columns(session, relation, suffix)


def clear(session: Session, table: Table, columns: tables.Columns = MODEL_COLUMNS) -> None:
    """Leave the model table empty, and no state of the models that it held."""
    tables.make_empty(session, table, columns, key=["fit_id"])
    if state := companions.find(session, table, "_state"):
        replication.delete_rows(session, state)


def add(
    session: Session,
    table: Table,
    model: Model,
    weights: Sequence[bytes],
    optimizer: Sequence[bytes] | None = None,
    columns: tables.Columns = MODEL_COLUMNS,
    other_values: Mapping[str, Any] | None = None,
    previous_mean: Sequence[bytes] = (),
) -> None:
    """Add a model to a table that `clear` prepared. The state table is made only if there is state to keep."""
    fit_id = secrets.token_hex(16)
    inline = sum(len(part) for part in weights) <= _MAX_INLINE_BYTES
    row = {
        "model_weights": b"".join(weights) if inline else None,
        "model_arch": model.architecture_json,
        "format_version": models.FORMAT_VERSION,
        "fit_id": fit_id,
        "encoding": records.to_json(model.encoding),
        "training": records.to_json(model.training),
    }
    tables.insert(session, table, columns, {**row, **(other_values or {})})
    if not inline:
        _add_state(session, table, fit_id, "weights", weights)
    if optimizer is not None:
        _add_state(session, table, fit_id, "optimizer", optimizer)
    if previous_mean:
        _add_state(session, table, fit_id, "previous_mean", previous_mean)


def _add_state(session: Session, table: Table, fit_id: str, section: str, parts: Sequence[bytes]) -> None:
    state = table.sibling("_state")
    if not owns_sibling(session, table, "_state"):
        tables.create(session, state, STATE_COLUMNS, key=["fit_id", "section", "part"])
    insert = carrier.inserter(session, state, STATE_COLUMNS)
    for number, part in enumerate(parts):
        insert.run(fit_id, section, number, part)


@contextmanager
def scratch_model(session: Session, model: Model, weights: Sequence[bytes]) -> Iterator[StoredModel]:
    """The model in temporary tables that every site can read."""
    with scratch_table(session, MODEL_COLUMNS) as table:
        add(session, table, model, weights)
        yield models.read_any_model(session, table)
        if owns_sibling(session, table, "_state"):
            drop_scratch(session, table.sibling("_state"))


def _require_replaceable(session: Session, table: Table, suffix: str) -> None:
    relation = find(session, table.sibling(suffix))
    if relation is None:
        return
    if not (owns_sibling(session, table, suffix) if suffix else discovery.is_model(session, relation)):
        raise PgKerasError(
            errors.WRONG_OBJECT_TYPE,
            f"{relation} is not a model's table, so it will not be replaced",
            hint="Choose another name for the model.",
        )
    if not session.value(
        "SELECT has_table_privilege($1::oid, 'DELETE') AND has_table_privilege($1::oid, 'INSERT')", relation.oid
    ):
        raise PgKerasError(
            errors.INSUFFICIENT_PRIVILEGE,
            f"permission denied for table {relation}",
            "Replacing a model needs the DELETE and INSERT privileges on its tables.",
        )
    replication.require_emptiable(session, relation)
