"""Numbers and moments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from pgkeras import errors
from pgkeras.columns.backend import fields
from pgkeras.columns.backend.kinds import ALL_NULL, CONSTANT, ROW_NUMBER, Candidate, FeatureKind, Report, Verdict
from pgkeras.columns.number.spec import Number
from pgkeras.columns.spec import Bounds
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.db.spelling import number_sql
from pgkeras.engine.survey.scans import FEW_VALUES, Census
from pgkeras.engine.survey.spread import Spread


class NumberKind(FeatureKind[Number]):
    CHOICES = ("number", "raw")

    def takes(self, candidate: Candidate) -> bool:
        return candidate.column.type_class in ("number", "time")

    def aggregates(self, candidate: Candidate) -> dict[str, str]:
        number = number_sql(candidate.column)
        return {"count": f"count({candidate.column.value_sql})", "low": f"min({number})", "high": f"max({number})"}

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        column = candidate.column
        if facts["count"] == 0:
            return Verdict(None, ALL_NULL)
        if not (math.isfinite(facts["low"]) and math.isfinite(facts["high"])):
            raise errors.not_finite(column.name)
        feature = plain_number(candidate, facts)
        if facts["count"] >= candidate.rows and facts["low"] == facts["high"]:
            return Verdict(feature, CONSTANT)
        if _numbers_the_rows(session, candidate, facts):
            return Verdict(feature, ROW_NUMBER)
        return Verdict(feature)

    def field_sql(self, session: Session, part: Number, column: Column) -> str:
        return fields.number_field(column)

    def check_type(self, part: Number, column: Column, relation: Relation) -> None:
        fields.require_type_class(column, "time" if part.reading == "time" else "number", relation)

    def with_statistics(self, session: Session, part: Number, reports: Sequence[Report]) -> Number:
        if part.raw:
            return part
        spread = Spread(reports, part.bounds)
        outliers = spread.outliers if part.bounds else None
        if outliers:
            session.notice(f"{outliers.text(part.name, part.reading == 'time')}; they count as just outside that range")
        bounds = outliers.bounds if outliers else None
        mean, scale = spread.mean_and_scale(bounds)
        return replace(part, mean=mean, scale=scale, bounds=bounds)


def plain_number(candidate: Candidate, facts: Row) -> Number:
    column = candidate.column
    reading = "time" if column.type_class == "time" else "real" if column.base == "float4" else "number"
    flagged = facts["count"] < candidate.rows or candidate.shows_any_null
    bounds = Bounds(facts["low"], facts["high"]) if candidate.choice is None else None
    return Number(column.name, flagged=flagged, reading=reading, raw=candidate.choice == "raw", bounds=bounds)


def _numbers_the_rows(session: Session, candidate: Candidate, facts: Row) -> bool:
    """Return whether the column is a row number. Gaps are allowed, since a train/test split leaves them."""
    rows = candidate.rows
    if candidate.column.base not in catalog.INTEGER_TYPES or facts["count"] < rows:
        return False
    if not rows <= facts["high"] - facts["low"] + 1 <= (2 * rows if rows > FEW_VALUES else rows):
        return False
    return bool(session.value(f"SELECT count(DISTINCT {candidate.column.sql}) {candidate.source.labelled}") == rows)


KIND = NumberKind()
