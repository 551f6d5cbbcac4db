"""Deciding what a fit predicts: the task, and the classes if there are any."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal

from pgkeras import errors, limits
from pgkeras.db import casts, catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation, identifier
from pgkeras.db.session import Session
from pgkeras.engine.packing.rows import label_sql
from pgkeras.engine.profile import texts
from pgkeras.engine.profile.source import Source
from pgkeras.errors import PgKerasError
from pgkeras.spec.encoding import Classes, Quantity

CLASSIFICATION, REGRESSION = "classification", "regression"


@dataclass
class TargetProfile:
    target: Classes | Quantity
    rows: int
    class_rows: list[int]


def count_rows(session: Session, relation: Relation, steady: Relation, name: str) -> int:
    """The rows of `steady`, known to the user as `relation`, that have the target `name`. There must be some."""
    row = session.rows(f"SELECT count(*) AS total, count({identifier(name)}) AS labelled FROM {steady.sql}")[0]
    if row["total"] == 0:
        raise errors.empty_table(relation)
    if row["labelled"] == 0:
        raise PgKerasError(errors.DATA_EXCEPTION, f'the target "{name}" is NULL in every row of {relation}')
    if row["labelled"] < row["total"]:
        session.notice(f'skipped {plural(row["total"] - row["labelled"], "row")} of {relation} where "{name}" is NULL')
    return int(row["labelled"])


def profile_target(session: Session, source: Source, task: str | None) -> TargetProfile:
    column = source.target
    if column.is_array or column.kind == "array":
        raise PgKerasError(
            errors.DATATYPE_MISMATCH,
            f'the target "{column.name}" has type {column.type_sql}, and it must be one label or one number',
            hint="Make such a column in a view. For several outputs, use madlib_keras_fit.",
        )
    rows = count_rows(session, source.relation, source.steady, column.name)
    if column.kind == "number":
        task = _task_for_numbers(session, source, rows, task)
    elif task == REGRESSION or (task is None and casts.is_amount(column)):
        cast = casts.to_number(column)
        remedy = f"Cast it in a view: {cast}" if cast else "Make a number of it in a view"
        raise PgKerasError(
            errors.DATATYPE_MISMATCH,
            f'the target "{column.name}" has type {column.type_sql}, and regression needs a number',
            hint=f"{remedy}. For classes, pass task := 'classification'.",
        )
    if task == REGRESSION:
        session.notice(f'regression on "{column.name}", with {plural(rows, "row")}')
        return TargetProfile(Quantity(column.name), rows, [])
    counts = class_counts(session, source)
    _check_classes(column, counts, rows, chosen=task is not None)
    texts.note_near_twins(session, column, counts)
    labels = sorted(counts, key=Decimal) if column.kind == "number" else sorted(counts)
    session.notice(f'classification of "{column.name}" into {len(labels)} classes, with {plural(rows, "row")}')
    lone = [f"'{label[:60]}'" for label in labels if counts[label] == 1]
    if lone and rows > texts.FEW_VALUES:  # As a header, a total or a slip of the pen leaves.
        session.notice(f'"{column.name}" has classes with only one row: {", ".join(lone[:5])}')
    return TargetProfile(
        Classes(column.name, [*labels], column.type, column.base), rows, [counts[each] for each in labels]
    )


def class_counts(session: Session, source: Source) -> dict[str, int]:
    """Rows by label, for at most one class more than the limit. 1.0 and 1.00 are one class."""
    counts = texts.commonest(session, source, label_sql(source.target), limits.MAX_CLASSES + 1)
    merged: dict[str, int] = {}
    spellings: dict[Decimal, str] = {}
    for label, count in counts.items():
        assert label is not None
        spelling = spellings.setdefault(Decimal(label), label) if source.target.kind == "number" else label
        merged[spelling] = merged.get(spelling, 0) + count
    return merged


def note_unknown_labels(session: Session, rows: int, noun: str) -> None:
    if rows:
        session.notice(
            f"{plural(rows, noun)} with a label that training never saw: counted as wrong, and left out of the loss"
        )


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _task_for_numbers(session: Session, source: Source, rows: int, task: str | None) -> str:
    column = source.target
    value = f"{column.sql}::float8"
    whole = "true" if column.base in catalog.INTEGER_TYPES else f"bool_and({value} = trunc({value}))"
    facts = session.rows(f"SELECT min({value}) AS low, max({value}) AS high, {whole} AS whole {source.labelled}")[0]
    if not abs(facts["low"]) + abs(facts["high"]) < float("inf"):
        raise errors.not_finite(column.name)
    task = task or (CLASSIFICATION if facts["whole"] and _few_values_repeat(session, source, rows) else REGRESSION)
    if task == REGRESSION and facts["low"] == facts["high"]:
        raise _one_value(column, f"{facts['low']:.15g}")
    return task


def _few_values_repeat(session: Session, source: Source, rows: int) -> bool:
    groups = f"SELECT 1 {source.labelled} GROUP BY {source.target.sql} LIMIT {texts.FEW_VALUES + 1}"
    distinct = int(session.value(f"SELECT count(*) FROM ({groups}) counted"))
    return distinct <= texts.FEW_VALUES and rows >= 1.5 * distinct


def _check_classes(column: Column, counts: dict[str, int], rows: int, chosen: bool) -> None:
    if len(counts) == 1:
        raise _one_value(column, f"'{next(iter(counts))[:60]}'")
    kind, cast = texts.disguise(column, counts) or (None, None)
    hint = f"For regression, cast it in a view: {cast}" if kind == "numbers" else None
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


def _one_value(column: Column, value: str) -> PgKerasError:
    message = f'the target "{column.name}" has only one distinct value, {value}, so there is nothing to learn'
    return PgKerasError(errors.DATA_EXCEPTION, message)
