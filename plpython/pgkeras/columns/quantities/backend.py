"""An array of numbers to predict."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pgkeras import errors
from pgkeras.columns.array.backend import usual_shape
from pgkeras.columns.backend import fields, regression
from pgkeras.columns.backend.kinds import Answer, Report, TargetSurvey
from pgkeras.columns.quantities.spec import Quantities
from pgkeras.columns.spec import CLASSIFICATION, Bounds
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.survey.source import Source
from pgkeras.engine.survey.spread import pooled
from pgkeras.engine.survey.targets import plural
from pgkeras.errors import PgKerasError
from pgkeras.spec.calls import Call
from pgkeras.spec.network.topology import Output


class QuantitiesKind(regression.RegressionKind[Quantities]):
    ANSWERS_WITH_ARRAY = True

    def survey(self, session: Session, source: Source, task: str | None, rows: int) -> TargetSurvey | None:
        column = source.target
        if column.type_class != "array" or task == CLASSIFICATION:
            return None
        shape = usual_shape(session, source, column)
        if shape is None:
            message = f'the target "{column.name}" holds empty arrays, and must be an array of numbers'
            raise PgKerasError(errors.DATATYPE_MISMATCH, message)
        width = shape[-1]
        session.notice(f'regression on the {plural(width, "value")} of "{column.name}", with {plural(rows, "row")}')
        return self.survey_again(session, source, Quantities(column.name, [0.0] * width, [1.0] * width), rows)

    def survey_again(self, session: Session, source: Source, target: Quantities, rows: int) -> TargetSurvey:
        extent = regression.extent_of_elements(session, source)
        is_real = source.target.base == "float4" or not source.target.is_array
        return TargetSurvey(replace(target, packed_as_real=is_real), rows, extent=extent)

    def field_sql(self, session: Session, part: Quantities, column: Column) -> str:
        if part.packed_as_real:
            return fields.elements_field(session, column, [part.width])
        return fields.doubles_field(session, column, part.width)

    def check_type(self, part: Quantities, column: Column, relation: Relation) -> None:
        fields.require_type_class(column, "array", relation)

    def with_statistics(self, session: Session, part: Quantities, reports: Sequence[Report]) -> Quantities:
        elements = [pooled(shards) for shards in zip(*(report["elements"] for report in reports))]
        return replace(part, means=[mean for mean, _ in elements], scales=[scale or 1.0 for _, scale in elements])

    def in_reach(self, target: Quantities, output: Output, loss: Call) -> Quantities:
        elements = [regression.scaling_in_reach(*each, output, loss) for each in zip(target.means, target.scales)]
        return replace(target, means=[mean for mean, _ in elements], scales=[scale for _, scale in elements])

    def adding_up(self, target: Quantities, means: Sequence[Sequence[float]], output: Output) -> Quantities:
        elements = [
            regression.scaling_that_adds_up(*each, output)
            for each in zip(target.means, target.scales, means[0], means[1])
        ]
        return replace(target, means=[mean for mean, _ in elements], scales=[scale for _, scale in elements])

    def check_reach(self, session: Session, target: Quantities, extent: Bounds, output: Output, loss: Call) -> None:
        regression.check_reach(session, target.name, extent, any(target.means), output, loss)

    def answer(self, session: Session, target: Quantities) -> Answer:
        return Answer("float8[]", "answer")

    def answer_text(self, target: Quantities, numbers: Sequence[float], labels: Sequence[str | None]) -> str:
        return "{" + ",".join(map(repr, numbers)) + "}"


KIND = QuantitiesKind()
