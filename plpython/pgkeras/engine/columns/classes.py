"""A label to predict."""

from __future__ import annotations

from decimal import Decimal

from pgkeras import errors, limits
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import literal
from pgkeras.db.session import Session
from pgkeras.db.spelling import caseless_sql, decimal_sql, label_sql
from pgkeras.engine.columns import fields
from pgkeras.engine.columns.base import TargetKind, TargetProfile
from pgkeras.engine.profile import texts
from pgkeras.engine.profile.source import Source
from pgkeras.engine.profile.survey import CensusRequest, take_census
from pgkeras.engine.profile.targets import only_one_value, plural
from pgkeras.errors import PgKerasError
from pgkeras.spec.columns.classes import Classes


class ClassesKind(TargetKind[Classes]):
    def profile(self, session: Session, source: Source, task: str | None, rows: int) -> TargetProfile | None:
        column = source.target
        if column.is_array or column.kind == "array":
            return None
        counts = class_counts(session, source)
        _check_classes(column, counts, rows, chosen=task is not None)
        texts.note_near_twins(session, column, counts)
        labels = sorted(counts, key=Decimal) if column.kind == "number" else sorted(counts)
        session.notice(f'classification of "{column.name}" into {len(labels)} classes, with {plural(rows, "row")}')
        lone = [f"'{label[:60]}'" for label in labels if counts[label] == 1]
        if lone and rows > texts.FEW_VALUES:  # As a header, a total or a slip of the pen leaves.
            session.notice(f'"{column.name}" has classes with only one row: {", ".join(lone[:5])}')
        target = Classes(column.name, [*labels], column.type, column.base)
        return TargetProfile(target, rows, [counts[label] for label in labels])

    def field_sql(self, session: Session, part: Classes, column: Column) -> str:
        constants = {literal(label): position for position, label in enumerate(part.labels) if label is not None}
        if column.kind == "number" and part.base_type in catalog.NUMBER_TYPES:  # By value, so that 1.0 is the class 1.
            numbers = {f"{constant}::numeric": position for constant, position in constants.items()}
            position = fields.position_by_case(decimal_sql(column), numbers)
        elif part.base_type == "citext":  # An exact match first, since a model may have a class for each spelling.
            lowered = {caseless_sql(f"{constant}::text"): position for constant, position in constants.items()}
            exact = fields.position_of_text(label_sql(column), part.labels)
            caseless = fields.position_by_case(caseless_sql(f"{column.sql}::text"), lowered)
            position = f"coalesce(nullif({exact}, -1), {caseless})"
        else:
            position = fields.position_of_text(label_sql(column), part.labels)
        return fields.code_field(fields.with_null(position, part.labels, column))


def class_counts(session: Session, source: Source) -> dict[str, int]:
    """Rows by label, for at most one class more than the limit. Equal labels go under their commonest spelling."""
    column = source.target
    request = CensusRequest(label_sql(column), limits.MAX_CLASSES + 1)
    counts = take_census(session, source, {column.name: request})[column.name].counts
    labels = [label for label in counts if label is not None]
    keys: list[object] = [Decimal(label) if column.kind == "number" else label for label in labels]
    if column.base == "citext":
        keys = session.value("SELECT ARRAY(SELECT lower(label) FROM unnest($1) label)", labels)
    merged: dict[str, int] = {}
    spellings: dict[object, str] = {}
    for label, key in zip(labels, keys):
        spelling = spellings.setdefault(key, label)
        merged[spelling] = merged.get(spelling, 0) + counts[label]
    return merged


def _check_classes(column: Column, counts: dict[str, int], rows: int, chosen: bool) -> None:
    if len(counts) == 1:
        raise only_one_value(column, f"'{next(iter(counts))[:60]}'")
    disguise = texts.disguise(column, counts)
    hint = f"For regression, cast it in a view: {disguise.cast}" if disguise and disguise.kind == "numbers" else None
    if len(counts) > limits.MAX_CLASSES:
        raise PgKerasError(
            errors.LIMIT_EXCEEDED,
            f'too many classes: the target "{column.name}" has more than {limits.MAX_CLASSES} distinct values '
            f"in {rows} rows, and the limit is {limits.MAX_CLASSES} classes",
            hint=hint or "Choose a column with fewer values, or group them in a view.",
        )
    if texts.is_nearly_unique(len(counts), rows):
        raise PgKerasError(
            errors.LIMIT_EXCEEDED,
            f'too few rows for each class: the target "{column.name}" has {len(counts)} distinct values '
            f"in {rows} rows; classes must repeat, and the limit is {limits.MAX_CLASSES} classes even when they do",
            hint=hint or "Choose a column whose values repeat.",
        )
    if hint and len(counts) > texts.FEW_VALUES and not chosen:
        message = f'the target "{column.name}" holds numbers as text'
        raise PgKerasError(
            errors.DATATYPE_MISMATCH, message, hint=f"{hint}. For classes, pass task := 'classification'."
        )
    if max(map(len, counts)) > limits.MAX_LABEL_CHARACTERS:
        message = f'the target "{column.name}" has a label above the limit of {limits.MAX_LABEL_CHARACTERS} characters'
        raise PgKerasError(errors.LIMIT_EXCEEDED, message)


KIND = ClassesKind()
