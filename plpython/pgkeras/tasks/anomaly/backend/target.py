"""The anomaly score. Its column is a constant that task.py adds to the source."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pgkeras.columns.backend import fields
from pgkeras.columns.backend.kinds import Answer, TargetKind, TargetSurvey
from pgkeras.db.catalog import Column
from pgkeras.db.session import Session
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.tasks.anomaly.spec import MOST_COPIES, Anomaly

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source

_LEAST_ROWS = 20
_LEAST_EXAMPLES = 4096


class AnomalyKind(TargetKind[Anomaly]):
    def survey_again(self, session: Session, source: Source, target: Anomaly, rows: int) -> TargetSurvey:
        if rows < _LEAST_ROWS:
            message = f"it takes at least {_LEAST_ROWS} rows to learn what is usual, and {source.relation} has {rows}"
            raise PgKerasError(DATA_EXCEPTION, message)
        return TargetSurvey(replace(target, copies=min(MOST_COPIES, math.ceil(_LEAST_EXAMPLES / rows))), rows)

    def field_sql(self, session: Session, part: Anomaly, column: Column) -> str:
        return fields.number_field(column)

    def answer(self, session: Session, target: Anomaly) -> Answer:
        return Answer("float8", "answer")

    def answer_text(self, target: Anomaly, numbers: Sequence[float], labels: Sequence[str | None]) -> str:
        return repr(numbers[0])


KIND = AnomalyKind()
