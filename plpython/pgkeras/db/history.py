"""A model's summary table, which has the arguments and the history of its fit."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence

import pgkeras
from pgkeras.db import catalog, companions, models, ownership, summaries, tables
from pgkeras.db.names import Destination, Relation, find
from pgkeras.db.session import Row, Session
from pgkeras.errors import PREREQUISITE_STATE, PgKerasError
from pgkeras.spec.serialiser import damaged, to_json

SUMMARY_COLUMNS = {
    "source_table": "text",
    "model": "text",
    "target": "text",
    "task": "text",
    "features": "text[]",
    "arguments": "json",
    "rows": "bigint",
    "validation_rows": "bigint",
    "epochs": "integer",
    "best_epoch": "integer",
    "metrics": "json",
    "validation_metrics": "json",
    "history": "json",
    "seconds": "float8",
    "trained_at": "timestamptz",
    "pgkeras_version": "text",
}


def stored_arguments(session: Session, table: Relation) -> Row:
    """Return the arguments in the model's summary, or none if it has no summary from madlib_fit."""
    summary = companions.find(session, table, "_summary")
    if summary is None or "arguments" not in catalog.column_names(session, summary):
        return {}
    companions.require_matching(session, table, "_summary")
    arguments = json.loads(session.value(f"SELECT arguments::json::text FROM {summary.only_sql}") or "null")
    return arguments if isinstance(arguments, dict) else {}


def stored_history(session: Session, table: Relation) -> list[Row]:
    summary = find(session, table.sibling("_summary"))
    if summary is None:
        session.notice(f"found no table {table.sibling('_summary')}, so no history. {companions.RENAME_TOGETHER}")
        return []
    companions.require_matching(session, table, "_summary")
    if "history" not in catalog.column_names(session, summary):
        best = models.best_key(session, table) if models.holds_several(session, table) else None
        return summaries.history(session, table, best)
    return json.loads(session.value(f"SELECT history::text FROM {summary.only_sql}") or "[]")


def write_summary(
    session: Session,
    table: Destination,
    source: str | None,
    target: str,
    result: Row,
    arguments: Row,
    epochs: Sequence[Row],
) -> None:
    """Write the summary of the model that `table` now holds."""
    arguments = {
        **arguments,
        "fit_id": session.value(f"SELECT split_part(fit_id, '/', 1) FROM ONLY {table.sql} LIMIT 1"),
    }
    row = {**result, "source_table": source, "target": target, "arguments": arguments, "history": epochs}
    row.update(pgkeras_version=pgkeras.__version__, trained_at="now")
    for name, sql_type in SUMMARY_COLUMNS.items():
        if sql_type == "json" and row.get(name) is not None:
            row[name] = to_json(row[name])
    tables.make_empty(session, table.sibling("_summary"), ownership.SUMMARY, SUMMARY_COLUMNS)
    tables.insert(session, table.sibling("_summary"), SUMMARY_COLUMNS, row)


def given_arguments(session: Session, table: Relation, known: Collection[str], function: str) -> Row:
    """Return the arguments of the model's fit as they were passed, for `function` to repeat."""
    given = stored_arguments(session, table).get("given")
    if not isinstance(given, dict) or given.get("warm_start"):
        raise PgKerasError(
            PREREQUISITE_STATE,
            f"{table} needs a refit before {function} can use it",
            "It was trained in several calls, which no one fit repeats."
            if isinstance(given, dict)
            else f"The arguments of its fit are not in {table.sibling('_summary')}. "
            "Earlier releases, madlib_import and MADlib's functions do not store them all.",
            "Train it again with madlib_fit or madlib_fit_series, and replace := true.",
        )
    if not given.keys() <= {*known}:
        raise damaged("Its summary has an argument that its fit does not take.")
    return given
