"""madlib_roc."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras import errors
from pgkeras.columns.backend.kinds import target_kind_of
from pgkeras.columns.spec import UNKNOWN, listed
from pgkeras.db import models
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation, identifier
from pgkeras.db.session import Row, Session
from pgkeras.engine.packing.rows import target_column
from pgkeras.engine.serving import answers
from pgkeras.engine.serving.scoring import predictor
from pgkeras.engine.serving.thresholds import Threshold, thresholds
from pgkeras.engine.serving.weights import checked_weight_sql
from pgkeras.engine.survey.targets import count_rows, plural
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.backend.unreadable import check_readable
from pgkeras.sources.source import open_source


@entry
def roc(session: Session, model: str | None, source: str | None, label: str | None) -> list[Row]:
    stored = models.read_model(session, models.model_table(session, model))
    relation, target = open_source(session, source, stored.encoding.related), stored.encoding.targets[0]
    target.require_one_answer(stored.table, "madlib_roc")
    check_readable(session, stored.encoding.readings, relation)
    if not target.texts:
        message = f"{stored.table} does not predict labels, so it has no thresholds"
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, message, hint="Use madlib_evaluate.")
    labels = target_kind_of(target).labels(session, target)
    if label is None and (target.width != 2 or target.IS_ARRAY):
        message = f"{stored.table} is not a model of two classes, so label must say which to judge"
        raise PgKerasError(errors.INVALID_PARAMETER, message, f"Its labels are {listed(labels)}.")
    position = None if label is None else answers.label_position(stored, labels, label)
    column = target_column(session, stored.encoding, relation)
    field = target_kind_of(target).field_sql(session, target, column)
    with session.showing("pgkeras scoring"):
        rows = count_rows(session, relation, relation, column)
        is_scored = f"{column.value_sql} IS NOT NULL"
        if target.IS_CLASS:
            is_known = f"{field} <> int2send(({UNKNOWN})::int2)"
            _note_unknown_labels(session, relation, target.name, f"{is_scored} AND NOT {is_known}", rows, labels)
            is_scored += f" AND {is_known}"
        weight = checked_weight_sql(session, stored.encoding, relation, is_scored)
        is_scored += f" AND {weight} > 0"
        if position is None:
            position = _rarer_class(session, stored, f"{relation.sql} WHERE {is_scored}", field)
        with predictor(session, stored, use_gpus=False) as applied:
            found = thresholds(applied, relation, position, _has_label(stored, field, position), is_scored, weight)
    return [_row(each, found[-1], labels[position]) for each in found]


def _note_unknown_labels(
    session: Session, source: Relation, target: str, is_unknown: str, rows: int, labels: Sequence[str | None]
) -> None:
    """Tell the user of labels that the model does not know. They may be misspellings, so their rows are not counted."""
    (unknown,) = session.rows(
        f"SELECT count(*) AS total, min({identifier(target)}::text) AS label FROM {source.sql} WHERE {is_unknown}"
    )
    if not unknown["total"]:
        return
    which = "a label that training never saw"
    if unknown["total"] == rows:
        message = f"every row of {source} has {which}"
        raise PgKerasError(errors.DATA_EXCEPTION, message, f"The model's labels are {listed(labels)}.")
    example = errors.excerpt(unknown["label"])
    session.notice(f"left out {plural(unknown['total'], 'row')} with {which}, such as '{example}'")


def _has_label(model: StoredModel, field: str, position: int) -> str:
    if not model.encoding.targets[0].IS_CLASS:
        return f"get_byte({field}, {position}) = 1"
    return f"{field} = int2send({position}::int2)"


def _rarer_class(session: Session, model: StoredModel, labelled: str, field: str) -> int:
    """Return the rarer of two classes, or the second if they are equally common."""
    first, second = (f"count(CASE WHEN {_has_label(model, field, position)} THEN 1 END)" for position in (0, 1))
    return int(session.value(f"SELECT {second} <= {first} FROM {labelled}"))


def _row(at: Threshold, lowest: Threshold, label: str | None) -> Row:
    """Return one point of the curve. At the lowest threshold every row is chosen."""
    positives, negatives, chosen = lowest.true_weight, lowest.false_weight, at.true_weight + at.false_weight
    return {
        **at._asdict(),
        "precision": at.true_weight / chosen,
        "recall": at.true_weight / positives if positives else None,
        "false_positive_rate": at.false_weight / negatives if negatives else None,
        "f1": 2 * at.true_weight / (chosen + positives),
        "false_negatives": lowest.true_positives - at.true_positives,
        "true_negatives": lowest.false_positives - at.false_positives,
        "positive_label": label,
    }
