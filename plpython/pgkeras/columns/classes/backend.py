"""A label to predict."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING

from pgkeras import errors, limits
from pgkeras.columns.backend import fields, indicators, joined_tags, spellings
from pgkeras.columns.backend.kinds import Answer, TargetKind, TargetSurvey
from pgkeras.columns.backend.regression import is_cross_entropy
from pgkeras.columns.backend.spellings import MOST_SPELLINGS
from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.spec import CLASSIFICATION, Bounds, TypeName
from pgkeras.db import catalog
from pgkeras.db.catalog import Column, is_text
from pgkeras.db.names import literal
from pgkeras.db.session import Session
from pgkeras.db.spelling import caseless_sql, decimal_sql, label_sql
from pgkeras.engine.survey.scans import FEW_VALUES, CensusRequest, is_nearly_unique, start_sql, take_census
from pgkeras.engine.survey.targets import only_one_value, plural
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call, plain_name

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source
    from pgkeras.spec.network.topology import Output

_SETTING_DEPENDENT_TYPES = (*catalog.TIME_TYPES, *catalog.FLOAT_TYPES, "bytea", "interval")


class ClassesKind(TargetKind[Classes]):
    def survey(self, session: Session, source: Source, task: str | None, rows: int) -> TargetSurvey | None:
        column = source.target
        if column.is_array or column.type_class == "array":
            return self._survey_one_hot(session, source, rows) if task == CLASSIFICATION else None
        counts, merges_spellings = class_counts(session, source), False
        if is_text(column) and not source.has_exact_target:
            if joined_tags.separator_of([*counts]):
                return None
            if len(counts) > limits.MAX_CLASSES and spellings.has_variants([*counts]):
                counts = class_counts(session, source, most=MOST_SPELLINGS)
            merged = spellings.merge(session, source, column, label_sql(column), counts)
            counts, merges_spellings = merged.counts, merged.merges_spellings
        _check_classes(column, counts, rows)
        labels = sorted(counts, key=Decimal) if column.type_class == "number" else sorted(counts)
        session.notice(f'classification of "{column.name}" into {len(labels)} classes, with {plural(rows, "row")}')
        if task is None and column.type_class == "number" and len(labels) > 2:
            session.notice(f"""if "{column.name}" is a count or an amount, pass task := 'regression'""")
        lone = [f"'{label[:60]}'" for label in labels if counts[label] == 1]
        if lone and rows > FEW_VALUES:  # A header, a total or a typo often leaves such a class.
            session.notice(f'"{column.name}" has classes with only one row: {", ".join(lone[:5])}')
        target = Classes(column.name, [*labels], column.type, column.base, merges_spellings=merges_spellings)
        return TargetSurvey(target, rows, [counts[label] for label in labels])

    def _survey_one_hot(self, session: Session, source: Source, rows: int) -> TargetSurvey | None:
        column, found = source.target, indicators.survey(session, source)
        if found is None or not found.is_one_hot:
            return None
        if found.width > limits.MAX_CLASSES:
            message = f'the one-hot target "{column.name}" has more classes than the limit of {limits.MAX_CLASSES}'
            raise PgKerasError(errors.LIMIT_EXCEEDED, message)
        counts = class_counts(session, source)
        if len(counts) == 1:
            raise only_one_value(column, f"the class {next(iter(counts))}")
        session.notice(
            f'classification of "{column.name}" into {found.width} classes, with {plural(rows, "row")}; '
            "it is one-hot, so a class is the position of the 1, from 0"
        )
        target = Classes(column.name, [*found.labels], TypeName(name="int4"), "int4")
        return TargetSurvey(target, rows, [counts.get(label, 0) for label in found.labels])

    def survey_again(self, session: Session, source: Source, target: Classes, rows: int) -> TargetSurvey:
        key = catalog.label_key(source.target, target.base_type)
        counts: Counter[Decimal | str] = Counter()
        for label, count in class_counts(session, source, target.labels, MOST_SPELLINGS).items():
            counts[key(target.label_for(label))] += count
        known = [None if label is None else key(label) for label in target.labels]
        class_rows = [0 if label is None else counts.get(label, 0) for label in known]
        return TargetSurvey(target, rows, class_rows, new_labels=sorted(map(str, counts.keys() - set(known))))

    def field_sql(self, session: Session, part: Classes, column: Column) -> str:
        if column.type_class == "array":
            return fields.code_field(indicators.checked_position_sql(session, column, part.width))
        constants = {literal(label): position for position, label in enumerate(part.labels) if label is not None}
        # Numbers match by value, so 1.0 is the class 1.
        if column.type_class == "number" and part.base_type in catalog.NUMBER_TYPES:
            numbers = {f"{constant}::numeric": position for constant, position in constants.items()}
            position = fields.position_by_case(decimal_sql(column), numbers)
        elif part.merges_spellings:
            position = spellings.position_sql(session, label_sql(column), part.labels)
        # An exact match comes first, since a model may have a class for each spelling.
        elif part.base_type == "citext":
            lowered = {caseless_sql(f"{constant}::text"): position for constant, position in constants.items()}
            exact = fields.position_of_text(label_sql(column), part.labels)
            caseless = fields.position_by_case(caseless_sql(f"{column.sql}::text"), lowered)
            position = f"coalesce(nullif({exact}, -1), {caseless})"
        else:
            position = fields.position_of_text(label_sql(column), part.labels)
        return fields.code_field(fields.with_null(position, part.labels, column))

    def stratum_sql(self, session: Session, target: Classes, column: Column, extent: Bounds | None) -> str:
        return f"encode({self.field_sql(session, target, column)}, 'hex')"

    def output_layer(self, target: Classes, loss: Call | None) -> tuple[int, str]:
        loss = loss or Call("")
        binary = target.width == 2 and "categorical" not in plain_name(loss.name)
        activation = "linear" if loss.arguments.get("from_logits") else "sigmoid" if binary else "softmax"
        return 1 if binary else target.width, activation

    def output_bias(self, target: Classes, shares: Sequence[float], output: Output) -> list[float]:
        logs = [math.log(share) for share in shares]
        if output.units == 1:
            return [round(logs[1] - logs[0], 3)]
        return [round(each - sum(logs) / len(logs), 3) for each in logs]

    def default_loss(self, target: Classes, output: Output) -> Call:
        if output.units == 1 and output.activation == "softmax":
            message = "the output layer has one unit with softmax, which always gives 1"
            raise PgKerasError(errors.INVALID_PARAMETER, message, hint="Use sigmoid, or a unit for each class.")
        name = "binary_crossentropy" if output.units == 1 else "categorical_crossentropy"
        return self.checked_loss(target, output, Call(name))

    def checked_loss(self, target: Classes, output: Output, loss: Call) -> Call:
        if not is_cross_entropy(loss):
            return loss
        if "categorical" in plain_name(loss.name) and output.units == 1:
            message = f'the loss "{loss.name}" needs an output unit for each class, and the output layer has one'
            raise PgKerasError(errors.INVALID_PARAMETER, message, hint="Use binary_crossentropy.")
        gives_logits = output.activation not in ("softmax", "sigmoid")
        return Call(loss.name, {"from_logits": True, **loss.arguments}) if gives_logits else loss

    def linked_to(self, target: Classes, output: Output, loss: Call) -> Classes:
        if output.activation not in ("softmax", "sigmoid"):
            return replace(target, link="sigmoid" if output.units == 1 else "softmax")
        if output.activation == "softmax" or output.units == 1:
            return target
        # A sigmoid for each class does not sum to 1. Keras's categorical cross-entropy trains them as a softmax.
        return replace(target, link="odds" if plain_name(loss.name).endswith("categoricalcrossentropy") else "shares")

    def labels(self, session: Session, target: Classes) -> Sequence[str | None]:
        if target.base_type not in _SETTING_DEPENDENT_TYPES:
            return target.labels
        sql = f"SELECT unnest($1::{target.base_type}[])::text AS label"
        return [row["label"] for row in session.rows(sql, target.labels, keep_plan=True)]

    def answer(self, session: Session, target: Classes) -> Answer:
        sql_type = stored_type_sql(session, target.type) or "text"
        labels = ", ".join("NULL" if label is None else literal(label) for label in target.labels)
        return Answer(sql_type, f"((ARRAY[{labels}]::text[])[answer::int + 1])::{sql_type}")

    def answer_text(self, target: Classes, numbers: Sequence[float], labels: Sequence[str | None]) -> str | None:
        return labels[int(numbers[0])]


def stored_type_sql(session: Session, name: TypeName) -> str | None:
    sql_type = catalog.type_sql(session, name)
    if sql_type is None:
        session.notice(f'the type "{name.name}" of the labels no longer exists, so predictions are text')
    return sql_type


def class_label_sql(session: Session, column: Column, labels: Sequence[str | None] = ()) -> str:
    """Return SQL for a row's label as text.

    A one-hot row has the label at its position, or the position if none is known.
    """
    if column.type_class != "array":
        return label_sql(column)
    if not labels:
        return f'({indicators.position_sql(column)})::text COLLATE "C"'
    position = indicators.checked_position_sql(session, column, len(labels))
    known = ", ".join("NULL" if label is None else literal(label) for label in labels)
    return f'coalesce((ARRAY[{known}]::text[])[{position} + 1], {label_sql(column)}) COLLATE "C"'


def class_counts(
    session: Session, source: Source, known: Sequence[str | None] = (), most: int = limits.MAX_CLASSES
) -> dict[str, int]:
    """Count the rows of each label, up to one more than `most`. Equal labels take their commonest spelling."""
    column = source.target
    request = CensusRequest(start_sql(class_label_sql(session, column, known)), most + 1)
    counts = take_census(session, source, {column.name: request})[column.name].counts
    labels = [label for label in counts if label is not None]
    keys: list[object] = [Decimal(label) if column.type_class == "number" else label for label in labels]
    if column.base == "citext":
        keys = session.value("SELECT ARRAY(SELECT lower(label) FROM unnest($1) label)", labels)
    merged: dict[str, int] = {}
    commonest: dict[object, str] = {}
    for label, key in zip(labels, keys):
        spelling = commonest.setdefault(key, label)
        merged[spelling] = merged.get(spelling, 0) + counts[label]
    return merged


def _check_classes(column: Column, counts: dict[str, int], rows: int) -> None:
    if len(counts) == 1:
        raise only_one_value(column, f"'{next(iter(counts))[:60]}'")
    hint = "If it is an amount, and not an id, pass task := 'regression'." if column.type_class == "number" else None
    if len(counts) > limits.MAX_CLASSES:
        raise PgKerasError(
            errors.LIMIT_EXCEEDED,
            f'too many classes: the target "{column.name}" has more than {limits.MAX_CLASSES} distinct values '
            f"in {rows} rows, and the limit is {limits.MAX_CLASSES} classes",
            hint=hint or "Choose a column with fewer values, or group them in a view.",
        )
    if is_nearly_unique(len(counts), rows):
        raise PgKerasError(
            errors.LIMIT_EXCEEDED,
            f'too few rows for each class: the target "{column.name}" has {len(counts)} distinct values '
            f"in {rows} rows; classes must repeat, and the limit is {limits.MAX_CLASSES} classes even when they do",
            hint=hint or "Choose a column whose values repeat.",
        )
    if max(map(len, counts)) > limits.MAX_LABEL_CHARACTERS:
        message = f'the target "{column.name}" has a label above the limit of {limits.MAX_LABEL_CHARACTERS} characters'
        raise PgKerasError(errors.LIMIT_EXCEEDED, message)


KIND = ClassesKind()
