"""The table `<model>_checkpoint`, which holds an unfinished fit between its transactions."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import pgkeras
from pgkeras import errors
from pgkeras.db import carrier, discovery, locks, names, ownership, tables
from pgkeras.db.models import Model
from pgkeras.db.names import Destination, Relation, Table
from pgkeras.db.session import Session
from pgkeras.engine.driver.learner import State
from pgkeras.engine.fitting.state import FitState
from pgkeras.engine.fitting.trainer import Fitted
from pgkeras.errors import PgKerasError
from pgkeras.spec import serialiser

SUFFIX = "_checkpoint"
_COLUMNS = {"section": "text", "part": "integer", "bytes": "bytea"}


@dataclass
class Header:
    """The part of a checkpoint that a listing reads, which therefore stays small."""

    arguments: dict[str, Any]
    digest: str
    """This hash covers the packed rows and the network that training starts from."""
    attempt: str
    """This random id names the call that wrote the checkpoint."""
    progress: str
    best_loss: float
    """The listing shows this loss, which is in the target's units."""
    stopping_loss: float
    """This is the best epoch's loss as training compares it."""
    seconds: float
    saved_at: str
    version: str = pgkeras.__version__


@dataclass
class Checkpoint:
    header: Header
    state: FitState
    best: Fitted
    """This is the model of the best epoch so far."""


@dataclass
class _BestModel:
    model: Model
    iterations: int
    source: str
    result: dict[str, Any]
    arguments: dict[str, Any]
    history: list[dict[str, Any]]


def table_of(model: Table) -> Destination:
    return Destination(model.schema, model.name + SUFFIX, replace=True)


def of_name(session: Session, model: str | None) -> tuple[Destination, Relation]:
    """Reserve the name of an unfinished fit's model, and return it with the checkpoint's table."""
    table = names.destination(session, model, SUFFIX, replace=True)
    locks.lock_name(session, table)
    checkpoint = names.find(session, table_of(table))
    if checkpoint is None or not ownership.is_ours(session, checkpoint, ownership.CHECKPOINT):
        hint = "madlib_fits() lists the unfinished fits."
        raise PgKerasError(errors.UNDEFINED_TABLE, f"there is no unfinished fit of {table}", hint=hint)
    return table, checkpoint


def readable(session: Session) -> list[Relation]:
    return [
        table
        for table in discovery.marked_tables(session, ownership.CHECKPOINT.mark)
        if table.name.endswith(SUFFIX) and discovery.is_safe_to_read(session, table)
    ]


def write(session: Session, table: Destination, checkpoint: Checkpoint) -> None:
    best = checkpoint.best
    described = _BestModel(best.model, best.state.iterations, best.source, best.result, best.arguments, best.history)
    sections = {
        "header": [serialiser.to_json(checkpoint.header).encode()],
        "fit": [checkpoint.state.document.encode(), *checkpoint.state.parts],
        "model": [serialiser.to_json(described).encode()],
        "weights": best.state.weights,
        "optimizer": best.state.optimizer,
        "previous_mean": best.state.previous_mean,
    }
    tables.make_empty(session, table, ownership.CHECKPOINT, _COLUMNS)
    insert = carrier.inserter(session, table, _COLUMNS)
    for section, parts in sections.items():
        for number, part in enumerate(parts):
            insert.run(section, number, part)


def read_header(session: Session, table: Relation) -> Header:
    return serialiser.load(Header, _document(_parts(session, table, "header")))


def read_state(session: Session, table: Relation) -> FitState:
    parts = _parts(session, table, "fit")
    return FitState(json.dumps(_document(parts)), parts[1:])


def read_best(session: Session, table: Relation) -> Fitted:
    best = serialiser.load(_BestModel, _document(_parts(session, table, "model")))
    weights, optimizer, previous = (_parts(session, table, name) for name in ("weights", "optimizer", "previous_mean"))
    state = State(weights, optimizer, best.iterations, previous)
    return Fitted(best.model, state, best.source, best.result, best.arguments, best.history)


def drop(session: Session, table: Relation) -> None:
    tables.drop(session, {table: ownership.CHECKPOINT})


def _parts(session: Session, table: Relation, section: str) -> list[bytes]:
    rows = session.rows(f"SELECT bytes::bytea FROM {table.only_sql} WHERE section = $1 ORDER BY part", section)
    return [row["bytes"] or b"" for row in rows]


def _document(parts: list[bytes]) -> Any:
    try:
        return json.loads(parts[0])
    except (IndexError, ValueError):
        hint = "Remove it with madlib_discard_fit."
        raise PgKerasError(errors.DATA_EXCEPTION, "the checkpoint is damaged", hint=hint) from None
