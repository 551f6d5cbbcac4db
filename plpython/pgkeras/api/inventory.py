"""madlib_models and madlib_drop."""

from __future__ import annotations

import json

from pgkeras import errors
from pgkeras.db import catalog, models, names, store, tables
from pgkeras.db.dialect import dialect
from pgkeras.db.models import Model, StoredModel
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.spec.columns.base import CLASSIFICATION, REGRESSION
from pgkeras.spec.encoding import Classes

_CANDIDATES = """
SELECT nspname, relname, c.oid::bigint AS oid, relkind::text AS kind
FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
WHERE attname = 'model_weights' AND NOT pg_is_other_temp_schema(n.oid)
      AND has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, attnum, 'SELECT')
ORDER BY 1, 2
"""

# Reading another role's view, or its table with its own type in a column or function in an index, can run its code.
_IS_SAFE_TO_READ = """
SELECT rolsuper OR rolname = current_user OR relkind = 'r' AND NOT relhassubclass AND NOT EXISTS (
    SELECT 1 FROM pg_depend code
    WHERE code.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
          AND (code.classid, code.objid) IN (
              SELECT 'pg_class'::regclass::oid, $1::oid
              UNION ALL
              SELECT classid, objid FROM pg_depend
              WHERE refclassid = 'pg_class'::regclass AND refobjid = $1::oid AND deptype = 'a'
                    AND classid NOT IN ('pg_trigger'::regclass, 'pg_attrdef'::regclass)
          )
) FROM pg_class c JOIN pg_roles r ON r.oid = relowner WHERE c.oid = $1::oid
"""


@entry
def list_models(session: Session) -> list[Row]:
    dialect(session).require_whole_view(session, "madlib_models")
    found = [Relation(row["nspname"], row["relname"], row["oid"], row["kind"]) for row in session.rows(_CANDIDATES)]
    with session.settings(row_security="off"):  # A policy is its owner's code too. This makes it an error instead.
        return [_listing(session, table) for table in found if models.is_model(session, table)]


@entry
def drop(session: Session, model: str | None, if_exists: bool | None) -> list[str]:
    if if_exists and names.look_up(session, model) is None:
        session.notice(f"model '{model}' does not exist, skipping")
        return []
    table = models.model_table(session, model)
    tables.lock_name(session, table)
    own = _own_tables(session, table)
    session.run(f"DROP TABLE {', '.join(each.sql for each in own)}")
    return [str(each) for each in own]


def task_of(model: Model) -> str:
    """A target that is an array of numbers may be one-hot classes, which only the loss tells."""
    has_classes = isinstance(model.encoding.targets[0], Classes)
    return CLASSIFICATION if has_classes or "crossentropy" in model.training.recipe.loss.name.lower() else REGRESSION


def _own_tables(session: Session, table: Relation) -> list[Relation]:
    siblings = [
        names.find(session, table.sibling(suffix))
        for suffix in store.SUFFIXES
        if store.owns_sibling(session, table, suffix)
    ]
    return [table, *(each for each in siblings if each and each.kind == "r")]


def _listing(session: Session, table: Relation) -> Row:
    """What can be learnt of one model. A fault is part of the answer, so that it hides no other model."""
    row: Row = {"model": str(table)}
    try:
        oids = [each.oid for each in _own_tables(session, table)]
        row["bytes"] = session.value(f"SELECT {' + '.join(f'pg_total_relation_size({oid}::oid)' for oid in oids)}")
        _require_safe(session, table)
        model = models.read_model(session, table)
        row.update(task=task_of(model), target=model.encoding.targets[0].name)
        row.update(_results(session, model))
    except PgKerasError as error:
        if error.sqlstate == errors.QUERY_CANCELED:
            raise
        row["problem"] = error.one_line
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        row["problem"] = "the stored model is damaged"
    return row


def _require_safe(session: Session, table: Relation) -> None:
    """The caller has not named this model, so has not chosen to trust its owner."""
    suffixes = ["", "_summary", *(["_info"] if models.holds_several(session, table) else [])]
    for relation in filter(None, (names.find(session, table.sibling(suffix)) for suffix in suffixes)):
        if not session.value(_IS_SAFE_TO_READ, relation.oid):
            raise PgKerasError(
                errors.WRONG_OBJECT_TYPE, f"{relation} was not read, since that could run its owner's code"
            )


def _results(session: Session, model: StoredModel) -> Row:
    """The date and the metrics, if the caller may read the summary."""
    summary = names.find(session, model.table.sibling("_summary"))
    if not (summary and store.owns_sibling(session, model.table, "_summary") and _readable(session, summary)):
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
