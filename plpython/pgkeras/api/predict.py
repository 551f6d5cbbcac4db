"""madlib_predict, madlib_predict_proba, madlib_predict_raw and madlib_predict_table."""

from __future__ import annotations

import json
from collections.abc import Sequence

from pgkeras import errors
from pgkeras.db import catalog, coordinator, models, names, tables
from pgkeras.db.dialect import dialect
from pgkeras.db.names import literal
from pgkeras.db.session import Session, unpolled
from pgkeras.engine.serving import cache
from pgkeras.engine.serving.scoring import scorer
from pgkeras.engine.serving.unseen import note_unseen_categories
from pgkeras.entry import entry, reply
from pgkeras.errors import PgKerasError
from pgkeras.spec.encoding import Classes, Encoding, Quantity, Target

__all__ = ["Session", "hold", "predict_row", "reply"]

_MAX_HINTED_COLUMNS = 20
_SETTING_DEPENDENT_TYPES = (*catalog.TIME_TYPES, *catalog.FLOAT_TYPES, "bytea", "interval")


def hold(session: Session, model: str | None) -> str | None:
    if coordinator.is_busy():  # The name is not a constant. predict_row says so, if it comes to that.
        return None
    token = None
    with session.unless_abandoned():
        token = cache.hold(session, names.existing(session, model, "model"))
    if (served := cache.held(token)) and isinstance(target := served.model.encoding.targets[0], Classes):
        served.spelt_labels = label_texts(session, target, range(target.width))
    return token


def predict_row(
    session: Session, model: str | None, row: str | None, form: str, token: str | None
) -> str | list[float] | None:
    if held := cache.held(token):
        with unpolled(True):
            return _answer(session, held, row, form, held.spelt_labels)
    if coordinator.is_busy():
        raise _out_of_reach(model)
    with session.unless_abandoned():
        return _answer(session, cache.served(session, names.existing(session, model, "model")), row, form)
    return None


def _unnamed_fields(encoding: Encoding) -> PgKerasError:
    features = [feature.name for feature in encoding.features]
    columns = ", ".join(names.shown(name) for name in features[:_MAX_HINTED_COLUMNS])
    if len(features) > _MAX_HINTED_COLUMNS:
        columns += ", ..."
    return PgKerasError(
        errors.UNDEFINED_COLUMN,
        "the input is a tuple without column names",
        "SQL calls the fields of (a, b) and ROW(a, b) f1 and f2, and a model finds its features by name.",
        f"Pass the table's alias, or a row with names: (SELECT r FROM (SELECT {columns}) r)",
    )


def _out_of_reach(model: str | None) -> PgKerasError:
    return PgKerasError(
        errors.FEATURE_NOT_SUPPORTED,
        f"model '{model}' cannot be read while this query is running on the segments",
        "Above a LIMIT, an aggregate or a window, Greenplum's coordinator does the predicting. "
        "It has only the models of up to 64 MB that the query names with a constant, not a parameter.",
        "Predict in a subquery below that step: "
        "SELECT answer FROM (SELECT madlib_predict(model, t) AS answer FROM t OFFSET 0) predicted LIMIT 10. "
        "Or compute the arguments in subqueries: SELECT madlib_predict((SELECT max(model) FROM t), '{...}').",
    )


def _answer(
    session: Session, served: cache.Served, row: str | None, form: str, spelt_labels: Sequence[str | None] = ()
) -> str | list[float] | None:
    target = served.model.encoding.targets[0]
    if form == "probabilities" and isinstance(target, Quantity):
        message = f"{served.model.table} is a regression model, so it has no probabilities"
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, message, hint="Use madlib_predict.")
    if row is None:
        return None
    try:
        numbers = cache.predict_row(session, served, row, form)
    except PgKerasError as error:
        if error.sqlstate == errors.UNDEFINED_COLUMN and row.startswith('{"f1":'):
            raise _unnamed_fields(served.model.encoding) from None
        raise
    if form == "outputs":
        return numbers
    if form == "probabilities":
        pairs = zip(spelt_labels or label_texts(session, target, range(len(numbers))), numbers)
        return json.dumps({label: value for label, value in pairs if label is not None}, ensure_ascii=False)
    if isinstance(target, Quantity):
        return repr(numbers[0])
    return spelt_labels[int(numbers[0])] if spelt_labels else label_texts(session, target, [int(numbers[0])])[0]


@entry
def predict_table(
    session: Session,
    model: str | None,
    source: str | None,
    output: str | None,
    id_column: str | None,
    use_gpus: bool | None,
) -> int:
    stored = models.read_model(session, models.model_table(session, model))
    relation = names.existing(session, source)
    key = catalog.pick(catalog.columns(session, relation), id_column, relation, "id_column")
    if key.name in ("prediction", "probability") or key.is_array:
        message = (
            f'column "{key.name}" cannot identify the rows, since it is an array or is named like an output column'
        )
        raise PgKerasError(errors.INVALID_PARAMETER, message)
    table = names.destination(session, output)
    names.require_absent(session, table, "Drop it first, or choose another name.")
    answer_type, answer = _answer_sql(session, stored.encoding.targets[0])
    columns = {key.name: key.type_sql, "prediction": answer_type, "probability": "float8"}
    tables.create(session, table, columns, dialect(session).distribution())
    with scorer(session, stored, bool(use_gpus)) as applied:
        written = applied.predict(
            relation,
            key.name,
            "answers",
            lambda predictions: (
                f"""INSERT INTO {table.sql} SELECT id, {answer}, probability FROM (
                    SELECT unnest(ids) AS id, unnest(numbers[1:cardinality(ids)]) AS answer,
                           unnest(numbers[cardinality(ids) + 1:2 * cardinality(ids)]) AS probability
                    FROM {predictions}
                ) answers"""
            ),
        )
    note_unseen_categories(session, stored.encoding, relation)
    return written


def _answer_sql(session: Session, target: Target) -> tuple[str, str]:
    """The prediction column's type, and the SQL that makes it from `answer`."""
    if not isinstance(target, Classes):
        return "float8" if isinstance(target, Quantity) else "integer", "answer"
    sql_type = catalog.type_sql(session, target.type)
    if sql_type is None:
        session.notice(f'the type "{target.type.name}" of the labels no longer exists, so predictions are text')
    labels = ", ".join("NULL" if label is None else literal(label) for label in target.labels)
    return sql_type or "text", f"((ARRAY[{labels}]::text[])[answer::int + 1])::{sql_type or 'text'}"


def label_texts(session: Session, target: Target, positions: Sequence[int]) -> list[str | None]:
    """The labels as this connection would cast them to text."""
    if not isinstance(target, Classes):
        return [str(position) for position in positions]
    labels = [target.labels[position] for position in positions]
    if target.base_type not in _SETTING_DEPENDENT_TYPES:
        return labels
    sql = f"SELECT unnest($1::{target.base_type}[])::text AS label"
    return [row["label"] for row in session.rows(sql, labels, keep_plan=True)]
