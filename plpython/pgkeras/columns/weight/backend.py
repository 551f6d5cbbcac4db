"""Row weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pgkeras.columns.backend import fields
from pgkeras.columns.backend.kinds import Kind, Report
from pgkeras.columns.weight.spec import Weight
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.survey.spread import Spread
from pgkeras.errors import DATA_EXCEPTION, PgKerasError


class WeightKind(Kind[Weight]):
    def field_sql(self, session: Session, part: Weight, column: Column) -> str:
        return fields.number_field(column)

    def check_type(self, part: Weight, column: Column, relation: Relation) -> None:
        fields.require_type_class(column, "number", relation)

    def with_statistics(self, session: Session, part: Weight, reports: Sequence[Report]) -> Weight:
        spread = Spread(reports)
        heaviest = spread.quantile(1)
        if not heaviest:
            raise PgKerasError(DATA_EXCEPTION, f'the weight "{part.name}" is 0 in every training row')
        return replace(part, mean=spread.mean_and_scale()[0] or heaviest)


KIND = WeightKind()
