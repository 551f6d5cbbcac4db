"""Labels to predict, in an array or joined in a text. Their order and their repeats mean nothing."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pgkeras import errors, limits
from pgkeras.columns.backend import fields, indicators, joined_tags, spellings
from pgkeras.columns.backend.kinds import Answer, TargetKind, TargetSurvey
from pgkeras.columns.backend.regression import is_cross_entropy
from pgkeras.columns.classes.backend import class_counts, stored_type_sql
from pgkeras.columns.label_set.spec import THRESHOLD, LabelSet
from pgkeras.columns.spec import CLASSIFICATION, REGRESSION, TypeName
from pgkeras.db import catalog
from pgkeras.db.catalog import Column, is_text
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.engine.survey.targets import plural
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call, plain_name

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source
    from pgkeras.spec.network.topology import Output

_NEEDS_QUOTES = re.compile(r'^$|^null$|[{},"\\ \t\n\r\v\f]', re.IGNORECASE)
# The text of these types changes with the settings, or their order in an array matters.
_NOT_LABELS = (*catalog.FLOAT_TYPES, *catalog.TIME_TYPES, "numeric", "bool", "bytea", "interval", "money")
_SPELT_FREELY = (*catalog.TEXT_TYPES, "citext")


class LabelSetKind(TargetKind[LabelSet]):
    ANSWERS_WITH_ARRAY = True

    def survey(self, session: Session, source: Source, task: str | None, rows: int) -> TargetSurvey | None:
        column = source.target
        if task == CLASSIFICATION and (found := indicators.survey(session, source)):
            return _survey_multi_hot(session, column, found, rows)
        separator = None
        of_numbers = column.type_class == "array" and task != CLASSIFICATION
        if column.base in _NOT_LABELS or of_numbers or task == REGRESSION:
            return None
        if not column.is_array:
            separator = joined_tags.separator_of([*class_counts(session, source)]) if is_text(column) else None
            if separator is None:
                return None
        items = _texts_sql(column, separator)
        merged = spellings.Merged(_label_counts(session, source, separator))
        if column.base in _SPELT_FREELY and not source.has_exact_target:
            merged = spellings.merge(session, source, column, f"unnest({items})", merged.counts)
        labels = sorted(merged.counts)
        if not labels:
            raise PgKerasError(errors.DATA_EXCEPTION, f'the target "{column.name}" has no label in any row')
        if len(labels) > limits.MAX_CLASSES or max(map(len, labels)) > limits.MAX_LABEL_CHARACTERS:
            raise PgKerasError(
                errors.LIMIT_EXCEEDED,
                f'the target "{column.name}" has too many labels, or too long a label',
                f"The limits are {limits.MAX_CLASSES} labels and {limits.MAX_LABEL_CHARACTERS} characters.",
                "Keep the common labels in a view.",
            )
        session.notice(
            f'classification of "{column.name}" into sets of {plural(len(labels), "label")}, with {plural(rows, "row")}'
        )
        target = LabelSet(column.name, labels, column.type, merges_spellings=merged.merges_spellings)
        return TargetSurvey(
            replace(target, type=TypeName(), separator=separator) if separator else target,
            rows,
            [merged.counts[label] for label in labels],
        )

    def survey_again(self, session: Session, source: Source, target: LabelSet, rows: int) -> TargetSurvey:
        if target.multi_hot:
            return TargetSurvey(target, rows)
        found = set(map(target.label_for, _label_counts(session, source, target.separator)))
        return TargetSurvey(target, rows, new_labels=sorted(found - set(target.labels)))

    def field_sql(self, session: Session, part: LabelSet, column: Column) -> str:
        """Return SQL for a field that has a byte for each label."""
        if part.multi_hot:  # A row with other values than 0 and 1 gets bytes that the worker refuses.
            digits = f"replace(replace({indicators.digits_sql(column)}, '0', '00'), '1', '01')"
            field = f"decode(coalesce({digits}, repeat('ff', {part.width})), 'hex')"
            return indicators.shape_checked(session, column, part.width, field)
        items = _texts_sql(column, part.separator)
        in_python = (
            f"substr({spellings.flags_sql(session, items, part.labels, part.merges_spellings)}, 1, {part.width})"
        )
        if not column.is_array:  # SQL would split the joined text once for each label.
            return in_python
        flags = [f"CASE WHEN {literal(label)} = ANY({items}) THEN '01' ELSE '00' END" for label in part.labels]
        in_sql = f"decode(array_to_string(ARRAY[{', '.join(flags)}], ''), 'hex')"
        return f"CASE WHEN NOT {spellings.all_known_sql(items, part.labels)} THEN {in_python} ELSE {in_sql} END"

    def check_type(self, part: LabelSet, column: Column, relation: Relation) -> None:
        if part.multi_hot:
            fields.require_type_class(column, "array", relation)
        elif not (column.is_array or (part.separator and is_text(column))):
            raise PgKerasError(
                errors.DATATYPE_MISMATCH,
                f'column "{column.name}" of {relation} has type {column.type_sql}, '
                "but the model expects an array of labels",
                hint=f"Cast it in a view: {column.sql}::text[], or string_to_array({column.sql}, ',')",
            )

    def unseen_sql(self, session: Session, part: LabelSet, column: Column) -> str | None:
        if part.multi_hot:
            return None
        items = _texts_sql(column, part.separator)
        return spellings.has_unknown_sql(session, items, part.labels, part.merges_spellings)

    def output_layer(self, target: LabelSet, loss: Call | None) -> tuple[int, str]:
        return target.width, "linear" if loss and loss.arguments.get("from_logits") else "sigmoid"

    def output_bias(self, target: LabelSet, shares: Sequence[float], output: Output) -> list[float] | None:
        return [round(math.log(share / (1 - share)), 3) for share in shares] or None

    def default_loss(self, target: LabelSet, output: Output) -> Call:
        return self.checked_loss(target, output, Call("binary_crossentropy"))

    def checked_loss(self, target: LabelSet, output: Output, loss: Call) -> Call:
        if output.activation == "softmax" or "categorical" in plain_name(loss.name):
            raise PgKerasError(
                errors.INVALID_PARAMETER,
                f'softmax and categorical losses choose one label, but a row of "{target.name}" may have any number',
                hint="Use sigmoid and binary_crossentropy.",
            )
        gives_logits = output.activation != "sigmoid" and is_cross_entropy(loss)
        return Call(loss.name, {"from_logits": True, **loss.arguments}) if gives_logits else loss

    def linked_to(self, target: LabelSet, output: Output, loss: Call) -> LabelSet:
        return replace(target, link="none" if output.activation == "sigmoid" else "sigmoid")

    def labels(self, session: Session, target: LabelSet) -> Sequence[str | None]:
        return target.labels

    def answer(self, session: Session, target: LabelSet) -> Answer:
        sql_type = stored_type_sql(session, target.type) or "text[]"
        if target.multi_hot:
            flags = [f"(answer[{number}] > {THRESHOLD})::int" for number in range(1, target.width + 1)]
            return Answer(sql_type, f"ARRAY[{', '.join(flags)}]::{sql_type}")
        chosen = [
            f"CASE WHEN answer[{number}] > {THRESHOLD} THEN {literal(label)} END"
            for number, label in enumerate(target.labels, 1)
        ]
        if target.separator:
            return Answer("text", f"array_to_string(ARRAY[{', '.join(chosen)}]::text[], {literal(target.separator)})")
        return Answer(sql_type, f"array_remove(ARRAY[{', '.join(chosen)}]::text[], NULL)::{sql_type}")

    def answer_text(self, target: LabelSet, numbers: Sequence[float], labels: Sequence[str | None]) -> str:
        if target.multi_hot:
            return "{" + ",".join(str(int(probability > THRESHOLD)) for probability in numbers) + "}"
        chosen = [label for label, probability in zip(target.labels, numbers) if probability > THRESHOLD]
        if target.separator:
            return target.separator.join(chosen)
        return "{" + ",".join(map(as_element, chosen)) + "}"


def _survey_multi_hot(session: Session, column: Column, found: indicators.Indicators, rows: int) -> TargetSurvey:
    if found.width > limits.MAX_CLASSES:
        message = f'the multi-hot target "{column.name}" has more labels than the limit of {limits.MAX_CLASSES}'
        raise PgKerasError(errors.LIMIT_EXCEEDED, message)
    session.notice(
        f'classification of "{column.name}" into sets of {found.width} labels, with {plural(rows, "row")}; '
        "it is multi-hot, so a label is the position of a 1, from 0"
    )
    answer_type = column.type if column.is_array else TypeName(name="_int4")
    return TargetSurvey(LabelSet(column.name, found.labels, answer_type, multi_hot=True), rows)


def _texts_sql(column: Column, separator: str | None) -> str:
    return joined_tags.tags_sql(column, separator or ",")


def _label_counts(session: Session, source: Source, separator: str | None) -> dict[str, int]:
    return joined_tags.count_tags(session, source, source.target, separator or ",", spellings.MOST_SPELLINGS)


def as_element(label: str) -> str:
    """Quote a label as the server does inside an array."""
    if not _NEEDS_QUOTES.search(label):
        return label
    return '"' + label.replace("\\", "\\\\").replace('"', '\\"') + '"'


KIND = LabelSetKind()
