"""madlib_models."""

from __future__ import annotations

import json

from pgkeras import errors
from pgkeras.db import catalog, companions, discovery, encoders, models, names
from pgkeras.db.dialect import dialect
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.serving.answers import task_of
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError


@entry
def list_models(session: Session) -> list[Row]:
    dialect(session).require_whole_view(session, "madlib_models")
    with discovery.without_policies(session):
        return [_listing(session, table) for table in discovery.readable_models(session)]


def _model_tables(session: Session, table: Relation) -> list[Relation]:
    found = [companions.find(session, table, suffix) for suffix in companions.SUFFIXES]
    return [table, *filter(None, found)]


def _listing(session: Session, table: Relation) -> Row:
    """Describe one model. A fault is reported in the result, so that it does not hide the other models."""
    row: Row = {"model": str(table)}
    try:
        oids = [each.oid for each in _model_tables(session, table)]
        row["bytes"] = session.value(f"SELECT {' + '.join(f'pg_total_relation_size({oid}::oid)' for oid in oids)}")
        _require_safe(session, table)
        model = models.read_any_model(session, table)
        row.update(task=task_of(model), target=model.encoding.targets[0].name)
        companions.require_matching(session, table, "_summary")
        row.update(_results(session, model))
        for encoder in model.encoding.encoders:
            encoders.needed(session, encoder, table.schema)
    except PgKerasError as error:
        if error.sqlstate == errors.QUERY_CANCELED:
            raise
        row["problem"] = error.one_line
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        row["problem"] = "the stored model is damaged"
    return row


def _require_safe(session: Session, table: Relation) -> None:
    """Refuse a model that is unsafe to read. The caller has not named it, so has not chosen to trust its owner."""
    suffixes = ["", "_summary", *(["_info"] if models.holds_several(session, table) else [])]
    for relation in filter(None, (names.find(session, table.sibling(suffix)) for suffix in suffixes)):
        if not discovery.is_safe_to_read(session, relation):
            raise PgKerasError(
                errors.WRONG_OBJECT_TYPE, f"{relation} was not read, since that could run its owner's code"
            )


def _results(session: Session, model: StoredModel) -> Row:
    """Return the fit's date and metrics, if the caller may read the summary."""
    summary = companions.find(session, model.table, "_summary")
    if not (summary and _readable(session, summary)):
        return {}
    if "trained_at" in catalog.column_names(session, summary):
        date, metrics, source = "trained_at", ["metrics::text", "validation_metrics::text"], summary.sql
    else:
        date, metrics = "end_training_time", [_madlib_metrics("training"), _madlib_metrics("validation")]
        source = summary.sql
        if model.mst_key is not None:
            source = f"(SELECT {date} FROM {source}) summary, {model.table.sibling('_info').sql}"
    rows = session.rows(
        f"""SELECT to_json({date}::timestamptz)::text AS trained_at, ({metrics[0]})::jsonb::text AS metrics,
                   ({metrics[1]})::jsonb::text AS validation_metrics
            FROM {source} WHERE {model.condition} LIMIT 1"""
    )
    return {name: json.loads(text) for row in rows for name, text in row.items() if text is not None}


def _madlib_metrics(split: str) -> str:
    loss = f"'loss', {split}_loss_final"
    return f"""CASE WHEN {split}_metrics_final IS NOT NULL
                    THEN json_build_object({loss}, metrics_type[1], {split}_metrics_final)::text
                    WHEN {split}_loss_final IS NOT NULL THEN json_build_object({loss})::text END"""


def _readable(session: Session, table: Relation) -> bool:
    return bool(session.value("SELECT has_table_privilege($1::oid, 'SELECT')", table.oid))
