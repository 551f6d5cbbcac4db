"""Writing a model's tables."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pgkeras.db import carrier, companions, group_rows, locks, models, names, ownership, tables
from pgkeras.db.models import Model, StoredModel
from pgkeras.db.names import Destination, Table
from pgkeras.db.scratch import drop_scratch, scratch_table
from pgkeras.db.session import Row, Session
from pgkeras.protocol import PART_BYTES
from pgkeras.spec import serialiser

ADDED_COLUMNS = {"format_version": "integer", "fit_id": "text", "encoding": "json", "training": "json"}
MODEL_COLUMNS = {"model_weights": "bytea", "model_arch": "json", **ADDED_COLUMNS}
STATE_COLUMNS = {"fit_id": "text", "section": "text", "part": "integer", "bytes": "bytea"}

# pg_dump writes bytea as hex, and fails for the whole database on a value whose text passes 1 GB.
_MAX_INLINE_BYTES = 500 * 1000**2


def claim(
    session: Session,
    name: str | None,
    replace: bool,
    suffixes: Sequence[str],
    hint: str | None = None,
    resumes: bool = False,
) -> Destination:
    """Reserve a model's name for this transaction, and check now that its tables can be written at the end.

    A fit that `resumes` writes the model that it reads, wherever on the search_path that is.
    """
    if resumes and (model := names.look_up(session, name, "output")):
        table = Destination(model.schema, model.name, replace=True)
    else:
        table = names.destination(session, name, max(companions.SUFFIXES, key=len), replace or resumes)
    locks.lock_name(session, table)
    found = {suffix: tables.find_written(session, table.sibling(suffix)) for suffix in ("", *companions.SUFFIXES)}
    if table.replace or not found[""]:
        companions.require_unclaimed(session, table)
    tables.claim(session, table, ownership.MODEL, hint)
    for suffix in suffixes:
        tables.claim(session, table.sibling(suffix), companions.PURPOSES[suffix], hint)
    return table


def clear(session: Session, table: Destination, columns: tables.Columns = MODEL_COLUMNS) -> None:
    """Leave the model table empty, and no state of the models that it held."""
    tables.make_empty(session, table, ownership.MODEL, columns)
    if table.replace and (state := companions.find_ours(session, table, "_state")):
        tables.delete_rows(session, state, ownership.STATE)


def add(
    session: Session,
    table: Table,
    model: Model,
    weights: Sequence[bytes],
    optimizer: Sequence[bytes] | None = None,
    columns: tables.Columns = MODEL_COLUMNS,
    other_values: Mapping[str, Any] | None = None,
    other_sections: Mapping[str, Sequence[bytes]] | None = None,
) -> str:
    """Add a model to a table that `clear` prepared, and return its fit's id. Only state to keep makes a state table."""
    fit_id = secrets.token_hex(16)
    inline = sum(len(part) for part in weights) <= _MAX_INLINE_BYTES
    row = {
        "model_weights": b"".join(weights) if inline else None,
        "model_arch": model.architecture_json,
        "format_version": models.FORMAT_VERSION,
        "fit_id": fit_id,
        "encoding": serialiser.to_json(model.encoding),
        "training": serialiser.to_json(model.training),
    }
    tables.insert(session, table, columns, {**row, **(other_values or {})})
    if not inline:
        _add_state(session, table, fit_id, "weights", weights)
    if optimizer is not None:
        _add_state(session, table, fit_id, "optimizer", optimizer)
    for section, parts in (other_sections or {}).items():
        if parts:
            _add_state(session, table, fit_id, section, parts)
    return fit_id


def write_groups(
    session: Session, table: Destination, model: Model, weights: Sequence[bytes], groups: Sequence[Row]
) -> None:
    """Write the model of all the rows, and then a row for each group."""
    columns = {**MODEL_COLUMNS, **group_rows.COLUMNS}
    clear(session, table, columns)
    fit_id = add(session, table, model, weights, columns=columns, other_values={"group_number": 0})
    rows = [
        {**row, "group_number": n, "fit_id": group_rows.fit_id_of(fit_id, n), "format_version": models.FORMAT_VERSION}
        for n, row in enumerate(groups, 1)
    ]
    at_once = max(1, PART_BYTES // sum(map(len, weights)))
    for start in range(0, len(rows), at_once):
        tables.insert_many(session, table, {name: columns[name] for name in rows[0]}, rows[start : start + at_once])


def _add_state(session: Session, table: Table, fit_id: str, section: str, parts: Sequence[bytes]) -> None:
    state = table.sibling("_state")
    if not companions.find_ours(session, table, "_state"):
        tables.create(session, state, STATE_COLUMNS, purpose=ownership.STATE)
    insert = carrier.inserter(session, state, STATE_COLUMNS)
    for number, part in enumerate(parts):
        insert.run(fit_id, section, number, part)


@contextmanager
def scratch_model(session: Session, model: Model, weights: Sequence[bytes]) -> Iterator[StoredModel]:
    """Store the model in temporary tables that every site can read, for the length of the block."""
    with scratch_table(session, MODEL_COLUMNS) as table:
        add(session, table, model, weights)
        yield models.read_any_model(session, table)
        if state := companions.find(session, table, "_state"):
            drop_scratch(session, state)
