"""Targets that are arrays of 0 and 1 with a position for each label: one-hot rows, and multi-hot rows."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, NamedTuple

from pgkeras import errors, limits
from pgkeras.columns.backend import fields
from pgkeras.columns.backend.regression import is_for_classes
from pgkeras.columns.spec import CLASSIFICATION, UNKNOWN
from pgkeras.db.catalog import Column
from pgkeras.db.names import literal
from pgkeras.db.session import Session
from pgkeras.engine.survey.targets import plural
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source

_MEND_ROWS = "Mend such rows, or leave them out with a view."


class Indicators(NamedTuple):
    width: int
    is_one_hot: bool

    @property
    def labels(self) -> list[str]:
        """Return the labels, which are the positions from 0, as in Keras and MADlib."""
        return [str(position) for position in range(self.width)]


def implied_task(session: Session, source: Source, loss: Call | None) -> str | None:
    """Return the task that the target's 0s and 1s imply.

    One-hot rows are classes unless the loss is for amounts. Multi-hot rows are labels under a loss for classes.
    """
    if source.target.type_class != "array" or (loss and not is_for_classes(loss)) or source.is_autoencoder:
        return None
    from pgkeras.columns.array.backend import usual_shape  # Importing this module late saves memory.

    if len(usual_shape(session, source, source.target) or ()) > 1:  # This is an image, such as a mask of 0 and 1.
        return None
    found = survey(session, source)
    if found is None or not (loss or (found.is_one_hot and found.width <= limits.MAX_CLASSES)):
        return None
    return CLASSIFICATION


def survey(session: Session, source: Source) -> Indicators | None:
    """Survey the target, or return None if it has values other than 0 and 1, or is a set of the labels 0 and 1."""
    column = source.target
    if column.type_class != "array":
        return None
    items = fields.doubles_sql(column)
    elements = f"(SELECT unnest({items}) AS element {source.labelled}) elements"
    if session.rows(f"SELECT 1 FROM {elements} WHERE element NOT IN (0, 1) LIMIT 1"):
        return None
    facts = session.rows(
        f"""SELECT min(cardinality({items})) AS least, max(cardinality({items})) AS most,
                   max(array_ndims({items})) AS rank, bool_and({position_sql(column)} <> {UNKNOWN}) AS is_one_hot
            {source.labelled}"""
    )[0]
    if facts["rank"] is None or (facts["least"] < 2 and facts["most"] <= 2):
        return None
    if facts["rank"] > 1 or facts["least"] != facts["most"]:
        lengths = f"from {facts['least']} to {facts['most']} elements"
        raise PgKerasError(
            errors.DATATYPE_MISMATCH,
            f'the target "{column.name}" holds arrays of 0 and 1, and must be a flat array of one length',
            f"Its rows have {'several dimensions' if facts['rank'] > 1 else lengths}.",
        )
    return Indicators(facts["most"], facts["is_one_hot"])


def require_one_hot(session: Session, source: Source) -> None:
    """Refuse a target that is one-hot in most rows but not in all. The error counts each fault's rows."""
    column = source.target
    if column.type_class != "array":
        return
    items = fields.doubles_sql(column)
    fault = f"""CASE WHEN EXISTS (SELECT 1 FROM unnest({items}) item WHERE item IS NULL) THEN 'a NULL element'
                     WHEN NOT {items} <@ '{{0,1}}' THEN 'a value other than 0 and 1'
                     WHEN 1 = ANY({items}) THEN 'more than one 1' ELSE 'no 1' END"""
    rows = session.rows(
        f"""SELECT CASE WHEN {position_sql(column)} = {UNKNOWN} THEN {fault} END AS fault, count(*) AS total
            {source.labelled} GROUP BY 1"""
    )
    counts = {row["fault"]: row["total"] for row in rows}
    one_hot, others = counts.pop(None, 0), sum(counts.values())
    if not 0 < others <= one_hot:
        return
    hint = _MEND_ROWS
    if counts.keys() <= {"no 1", "more than one 1"}:
        hint += " If a row may have any number of labels, use sigmoid and binary_crossentropy."
    raise PgKerasError(
        errors.DATA_EXCEPTION,
        f'the target "{column.name}" must be one-hot, but has '
        + " and ".join(f"{plural(total, 'row')} with {name}" for name, total in sorted(counts.items())),
        f"A softmax or a categorical loss needs exactly one 1 in each row, as {plural(one_hot, 'other row')} had.",
        hint,
    )


def checked_position_sql(session: Session, column: Column, width: int) -> str:
    """Return SQL for the position of each row's 1, or NULL for NULL.

    The SQL raises an error for a row that is not one-hot.
    """
    message = f'column "{column.name}" should hold one-hot arrays, of only 0 and exactly one 1, but a row has another'
    failure = literal(json.dumps([errors.DATA_EXCEPTION, message, None, _MEND_ROWS], ensure_ascii=False))
    position = position_sql(column)
    # The argument depends on the row, or the planner would call the function and raise the error for every table.
    refusal = f"{session.internal('raise')}(CASE WHEN {position} = {UNKNOWN} THEN {failure} END)"
    checked = shape_checked(session, column, width, f"CASE WHEN {refusal} IS NULL THEN {position} END")
    return f"CASE WHEN {column.sql} IS NOT NULL THEN {checked} END"


def position_sql(column: Column) -> str:
    """Return SQL for the position of a one-hot row's 1, or UNKNOWN for any other row."""
    digits = digits_sql(column)
    return f"CASE WHEN replace({digits}, '0', '') = '1' THEN strpos({digits}, '1') - 1 ELSE {UNKNOWN} END"


def digits_sql(column: Column) -> str:
    """Return SQL for a text with a digit for each element, or NULL unless all the elements are 0 or 1."""
    items = fields.doubles_sql(column)
    return f"CASE WHEN {items} <@ '{{0,1}}' THEN array_to_string({items}::int[], '') END"


def shape_checked(session: Session, column: Column, width: int, field_sql: str) -> str:
    """Wrap a field's SQL so that it refuses an array of another shape or with a NULL element."""
    return f"CASE WHEN {fields.elements_field(session, column, [width])} IS NOT NULL THEN {field_sql} END"
