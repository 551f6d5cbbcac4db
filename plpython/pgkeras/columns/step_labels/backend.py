"""A label to predict for each step of a sequence. Each step is treated like a row of the kind `classes`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pgkeras import errors, limits
from pgkeras.columns.backend import fields, joined_tags
from pgkeras.columns.backend.kinds import Answer, TargetKind, TargetSurvey
from pgkeras.columns.classes.backend import KIND as CLASSES_KIND
from pgkeras.columns.classes.backend import stored_type_sql
from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.label_set.backend import as_element
from pgkeras.columns.step_labels.spec import StepLabels
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.engine.survey.source import Source
from pgkeras.engine.survey.targets import plural
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call
from pgkeras.spec.network.topology import Output

_MOST_CHARACTERS = 2**27


class StepLabelsKind(TargetKind[StepLabels]):
    def survey(self, session: Session, source: Source, task: str | None, rows: int) -> TargetSurvey | None:
        column = source.target
        if source.labelled_steps is None:
            return None
        found = _labels(session, source)
        if not 2 <= len(found) <= limits.MAX_CLASSES or max(map(len, found)) > limits.MAX_LABEL_CHARACTERS:
            raise PgKerasError(
                errors.DATA_EXCEPTION if len(found) < 2 else errors.LIMIT_EXCEEDED,
                f'the steps of the target "{column.name}" must have from 2 to {limits.MAX_CLASSES} different labels, '
                f"of up to {limits.MAX_LABEL_CHARACTERS} characters",
            )
        labels = sorted(found, key=int) if column.base in catalog.INTEGER_TYPES else sorted(found)
        session.notice(
            f'classification of each step of "{source.labelled_steps}" into the {len(labels)} labels '
            f'of "{column.name}", with {plural(rows, "row")}'
        )
        classes = Classes(column.name, [*labels])
        return TargetSurvey(StepLabels(column.name, classes, source.labelled_steps, 1, len(labels), column.type), rows)

    def survey_again(self, session: Session, source: Source, target: StepLabels, rows: int) -> TargetSurvey:
        return TargetSurvey(target, rows, new_labels=sorted({*_labels(session, source)}.difference(target.texts)))

    def field_sql(self, session: Session, part: StepLabels, column: Column) -> str:
        return fields.varying_field(session, f"array_to_json({column.sql}::text[])::text", _MOST_CHARACTERS)

    def check_type(self, part: StepLabels, column: Column, relation: Relation) -> None:
        if not column.is_array:
            message = f'column "{column.name}" of {relation} has type {column.type_sql}, but the model expects an array'
            raise PgKerasError(errors.DATATYPE_MISMATCH, message, "It has a label for each step.")

    def output_layer(self, target: StepLabels, loss: Call | None) -> tuple[int, str]:
        return CLASSES_KIND.output_layer(target.classes, loss)

    def default_loss(self, target: StepLabels, output: Output) -> Call:
        return CLASSES_KIND.default_loss(target.classes, output)

    def checked_loss(self, target: StepLabels, output: Output, loss: Call) -> Call:
        return CLASSES_KIND.checked_loss(target.classes, output, loss)

    def linked_to(self, target: StepLabels, output: Output, loss: Call) -> StepLabels:
        units = 1 if output.units == 1 and target.classes.width == 2 else target.classes.width
        return replace(target, classes=CLASSES_KIND.linked_to(target.classes, output, loss), units=units)

    def labels(self, session: Session, target: StepLabels) -> Sequence[str | None]:
        return target.texts

    def answer(self, session: Session, target: StepLabels) -> Answer:
        sql_type = stored_type_sql(session, target.type) or "text[]"
        labels = ", ".join("NULL" if label is None else literal(label) for label in target.texts)
        chosen = f"SELECT (ARRAY[{labels}]::text[])[code::int + 1] FROM unnest(answer) code WHERE code >= 0"
        return Answer(sql_type, f"ARRAY({chosen})::{sql_type}")

    def answer_text(self, target: StepLabels, numbers: Sequence[float], labels: Sequence[str | None]) -> str:
        chosen = [[*labels, None][int(code)] for code in numbers if code >= 0]
        return "{" + ",".join("NULL" if label is None else as_element(label) for label in chosen) + "}"


def _labels(session: Session, source: Source) -> list[str]:
    return [*joined_tags.count_tags(session, source, source.target, ",", limits.MAX_CLASSES + 1)]


KIND = StepLabelsKind()
