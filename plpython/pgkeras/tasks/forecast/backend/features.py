"""Describing the columns that are known in advance, and the SQL of their fields in a record."""

from __future__ import annotations

from collections import Counter

from pgkeras import errors
from pgkeras.columns.backend import fields
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.db.spelling import label_sql, number_sql
from pgkeras.errors import PgKerasError
from pgkeras.spec.rounding import rounded_range
from pgkeras.spec.spellings import normal_form
from pgkeras.tasks.forecast.spec.forecast import Known

_MAX_CATEGORIES = 16
_MOST_LISTED = 200
"""In a column with more values than this, new ones are to be expected."""
_MOST_SPELLINGS = 10_000
_LONGEST_CATEGORY = 1000


def number_feature(session: Session, column: Column, source: Relation) -> Known:
    """Describe a number by its extremes, which do not depend on the order of the rows."""
    value = number_sql(column)
    (row,) = session.rows(f"SELECT min({value}) AS low, max({value}) AS high FROM {source.sql}")
    low, high = row["low"] or 0, row["high"] or 0
    if not float("-inf") < low <= high < float("inf"):
        raise errors.not_finite(column.name)
    if low > 0:
        return Known(column.name, logarithm=True)
    low, high = rounded_range(low, high)
    return Known(column.name, centre=low, scale=min(high - low, 1e308) or 1)


def category_feature(session: Session, column: Column, source: Relation, target: Column) -> Known:
    """Describe a category, whose commonest value is the usual state.

    A text found only in planned rows has no effect.
    """
    is_boolean = column.base == "bool"
    rows = source.sql if is_boolean else f"{source.sql} WHERE {target.value_sql} IS NOT NULL"
    spellings: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for label, count in _labels(session, column, rows).items():
        form = normal_form(label or "")
        counts[spellings.setdefault(form, label or "") if form else ""] += count
    commonest, *others = [label for label, _ in counts.most_common()] or [""]
    labels = [label for label in others if label]
    if len(labels) > _MAX_CATEGORIES:
        session.notice(f'column "{column.name}" has many values; all but the commonest count as the usual one')
    categories = labels[:_MAX_CATEGORIES] or [commonest]
    if is_boolean:
        return Known(column.name, categories, boolean=True)
    usual = [label for label in [commonest, *labels] if label and label not in categories]
    return Known(column.name, categories, normalised=True, usual=usual if len(usual) <= _MOST_LISTED else None)


def field_sql(session: Session, known: Known, column: Column, source: Relation) -> str:
    """Return SQL for a feature's field. A category's is its position, the next one for the usual state, or UNKNOWN."""
    if known.categories is None:
        fields.require_type_class(column, "number", source)
        return fields.number_field(column)
    if known.boolean != (column.base == "bool"):  # No value would match.
        expected = "boolean" if known.boolean else "text"
        raise PgKerasError(
            errors.DATATYPE_MISMATCH,
            f'column "{column.name}" of {source} has type {column.type_sql}, but the model expects {expected}',
            hint=f"Cast it in a view: {column.sql}::boolean" if known.boolean else "Spell it as in the fit's source.",
        )
    if not known.normalised:
        return fields.code_field(fields.position_of_text(label_sql(column), known.categories))
    usual = len(known.categories)
    forms = dict.fromkeys(["", *map(normal_form, known.usual or [])], usual)
    forms.update({normal_form(label): position for position, label in enumerate(known.categories)})
    labels = ["", *filter(None, _labels(session, column, source.sql))]
    positions = {f"{literal(label)}::text": forms[form] for label in labels if (form := normal_form(label)) in forms}
    text = f"CASE WHEN length({label_sql(column)}) <= {_LONGEST_CATEGORY} THEN {label_sql(column)} ELSE '' END"
    return fields.code_field(fields.position_by_case(text, positions))


def _labels(session: Session, column: Column, rows: str) -> dict[str | None, int]:
    """Count the rows of each spelling, from the commonest down."""
    counted = session.rows(
        f"""SELECT label, count(*) AS rows FROM (SELECT {label_sql(column)} AS label FROM {rows}) labels
            WHERE label IS NULL OR length(label) <= {_LONGEST_CATEGORY}
            GROUP BY label ORDER BY count(*) DESC, label LIMIT {_MOST_SPELLINGS}"""
    )
    return {row["label"]: row["rows"] for row in counted}
