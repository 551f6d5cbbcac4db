"""A model's other tables. They are found by name, which ALTER TABLE can change, so each is also tied to its fit.

A fit's mark is its id. MADlib's summary has no room for that, so there the mark is the time that the fit started.
"""

from __future__ import annotations

from dataclasses import dataclass

from pgkeras import errors
from pgkeras.db import catalog, discovery, names, ownership
from pgkeras.db.names import Relation, Table, shown
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

PURPOSES = {"_summary": ownership.SUMMARY, "_state": ownership.STATE, "_info": ownership.INFO}
SUFFIXES = tuple(PURPOSES)
RENAME_TOGETHER = "When you rename or move a model, do the same to its _summary, _state and _info."

# These SQLSTATE classes mean not replicated (0A), bad data (22), and no such column or privilege (42).
_UNREADABLE_CLASSES = ("0A", "22", "42")
_FIT_ID = "fit_id::text"
_STARTED_AT = "training::json ->> 'started_at'"


@dataclass
class Orphan:
    """A companion that another fit wrote."""

    table: Relation
    suffix: str
    mark: str
    model_column: str
    """This expression gives the same mark of a fit in a model's table."""


def find(session: Session, model: Table, suffix: str) -> Relation | None:
    """Find a companion in order to read it. A user's table that only shares the name gives None."""
    table = names.find_sibling(session, model, suffix)
    return table if table and PURPOSES[suffix].has_its_columns(session, table) else None


def find_ours(session: Session, model: Table, suffix: str) -> Relation | None:
    """Find a companion in order to move or remove it, which takes more proof that it is the model's."""
    table = names.find_sibling(session, model, suffix)
    return table if table and ownership.is_ours(session, table, PURPOSES[suffix]) else None


def orphans(session: Session, model: Table) -> list[Orphan]:
    """Return the companions under this name that are known to belong to another model."""
    summary, state, info = (find(session, model, suffix) for suffix in SUFFIXES)
    found = {}
    if state:
        found["_state"] = _orphan(session, model, state, "_state", _FIT_ID, _FIT_ID)
    if summary and "start_training_time" in catalog.column_names(session, summary):
        start = "to_json(start_training_time) #>> '{}'"
        found["_summary"] = _orphan(session, model, summary, "_summary", start, _STARTED_AT)
    elif summary and _marks(session, summary, "arguments ->> 'fit_id'"):
        found["_summary"] = _orphan(session, model, summary, "_summary", "arguments ->> 'fit_id'", _FIT_ID)
    elif summary:  # 0.1.0 put no id in a summary, and wrote it together with the state.
        found["_summary"] = _along_with(found.get("_state"), summary, "_summary")
    if info:
        found["_info"] = _along_with(found.get("_summary"), info, "_info")
    return [orphan for orphan in found.values() if orphan]


def owner_of(session: Session, orphan: Orphan) -> Relation | None:
    """Return the renamed model that the companion belongs to, if the caller can read it."""
    with discovery.without_policies(session):
        for model in discovery.readable_models(session):
            if orphan.mark in _marks(session, model, orphan.model_column):
                return model
    return None


def require_matching(session: Session, model: Table, *suffixes: str) -> None:
    """Check that the companions belong to the model, before they are read."""
    found = orphans(session, model)
    for orphan in found:
        if orphan.suffix in suffixes:
            raise _mismatch(session, model, orphan, found)


def require_unclaimed(session: Session, model: Table) -> None:
    """Refuse to overwrite another model's companions. Those that a dropped model left behind may be overwritten."""
    found = orphans(session, model)
    for orphan in found:
        if owner_of(session, orphan):
            raise _mismatch(session, model, orphan, found)


def _orphan(
    session: Session, model: Table, table: Relation, suffix: str, column: str, model_column: str
) -> Orphan | None:
    marks = _marks(session, table, column)
    if not marks:
        return None
    if relation := names.find(session, model):
        model_marks = _marks(session, relation, model_column)
        if not model_marks or model_marks & marks:
            return None
    return Orphan(table, suffix, min(marks), model_column)


def _along_with(orphan: Orphan | None, table: Relation, suffix: str) -> Orphan | None:
    return orphan and Orphan(table, suffix, orphan.mark, orphan.model_column)


def _marks(session: Session, table: Relation, column: str) -> set[str]:
    """Return the ids of the fits that wrote the table, or none if it is damaged or the caller cannot read it."""
    if not discovery.is_safe_to_read(session, table):
        return set()
    try:
        rows = session.rows(f"SELECT DISTINCT {column} AS mark FROM {table.only_sql}")
    except PgKerasError as error:
        if error.sqlstate[:2] not in _UNREADABLE_CLASSES:
            raise
        return set()
    return {row["mark"] for row in rows if row["mark"]}


def _mismatch(session: Session, model: Table, orphan: Orphan, all_orphans: list[Orphan]) -> PgKerasError:
    owner = owner_of(session, orphan)
    if owner is None:
        return PgKerasError(
            errors.PREREQUISITE_STATE,
            f"{orphan.table} belongs to another fit than the model {model}",
            f"It was written by the fit {orphan.mark}. {RENAME_TOGETHER}",
            f"Drop {' and '.join(str(each.table) for each in all_orphans)}, and put the model's own in their place.",
        )
    statements = [_moving(each.table, owner.sibling(each.suffix)) for each in all_orphans]
    return PgKerasError(
        errors.PREREQUISITE_STATE,
        f"{orphan.table} belongs to the model {owner}, not to {model}",
        f"It was written by the fit {orphan.mark}. {RENAME_TOGETHER}",
        " ".join(statements),
    )


def _moving(table: Table, destination: Table) -> str:
    statements = []
    if table.name != destination.name:
        statements.append(f"ALTER TABLE {table} RENAME TO {shown(destination.name)};")
    if table.schema != destination.schema:
        renamed = Table(table.schema, destination.name)
        statements.append(f"ALTER TABLE {renamed} SET SCHEMA {shown(destination.schema)};")
    return " ".join(statements)
