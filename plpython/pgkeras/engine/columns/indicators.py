"""Targets that are arrays of 0 and 1 with a position for each label: one-hot rows, and multi-hot rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from pgkeras import errors, limits
from pgkeras.db.catalog import Column
from pgkeras.db.session import Session
from pgkeras.engine.columns import fields
from pgkeras.engine.columns.regression import is_for_classes
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call
from pgkeras.spec.columns.base import CLASSIFICATION, UNKNOWN

if TYPE_CHECKING:
    from pgkeras.engine.profile.source import Source


class Indicators(NamedTuple):
    width: int
    is_one_hot: bool

    @property
    def labels(self) -> list[str]:
        """The positions, from 0 as in Keras and MADlib."""
        return [str(position) for position in range(self.width)]


def implied_task(session: Session, source: Source, loss: Call | None) -> str | None:
    """One-hot rows are classes unless the loss is for amounts. Multi-hot rows are labels under a loss for classes."""
    if source.target.kind != "array" or (loss and not is_for_classes(loss)):
        return None
    found = survey(session, source)
    if found is None or not (loss or (found.is_one_hot and found.width <= limits.MAX_CLASSES)):
        return None
    return CLASSIFICATION


def survey(session: Session, source: Source) -> Indicators | None:
    """None if the target holds anything else, or is a set of the labels 0 and 1."""
    column = source.target
    if column.kind != "array":
        return None
    items = _items_sql(column)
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


def position_sql(column: Column) -> str:
    """The position of a one-hot row's 1, or UNKNOWN for any other row."""
    digits = digits_sql(column)
    return f"CASE WHEN replace({digits}, '0', '') = '1' THEN strpos({digits}, '1') - 1 ELSE {UNKNOWN} END"


def digits_sql(column: Column) -> str:
    """A digit for each element, or NULL unless all are 0 or 1."""
    items = _items_sql(column)
    return f"CASE WHEN {items} <@ '{{0,1}}' THEN array_to_string({items}::int[], '') END"


def shape_checked(session: Session, column: Column, width: int, field_sql: str) -> str:
    """The same field, after the usual errors for an array of another shape or with a NULL element."""
    return f"CASE WHEN {fields.elements_field(session, column, [width])} IS NOT NULL THEN {field_sql} END"


def _items_sql(column: Column) -> str:
    return f"{column.sql}::float8[]" if column.is_array else f"{column.sql}::real[]::float8[]"
