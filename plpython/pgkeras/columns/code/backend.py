"""Text and enums for the default network: a few values are categories, and more get embeddings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace

from pgkeras import limits
from pgkeras.columns.backend.kinds import Candidate, Report, Verdict
from pgkeras.columns.category.backend import (
    CategoryKind,
    common_values,
    embeddings_request,
    in_order,
    is_usable,
    least_rows,
    note_kept_values,
    rarer_than,
    reading_of,
)
from pgkeras.columns.category.spec import Category
from pgkeras.columns.code.spec import Code
from pgkeras.db.session import Row, Session
from pgkeras.engine.survey.scans import Census, CensusRequest, is_nearly_unique

_MOST_ONE_HOT = 10


class CodeKind(CategoryKind):
    def takes(self, candidate: Candidate) -> bool:
        return candidate.for_ensemble and super().takes(candidate)

    def census(self, session: Session, candidate: Candidate, facts: Row) -> CensusRequest:
        return embeddings_request(super().census(session, candidate, facts).text_sql, candidate)

    def verdict(self, session: Session, candidate: Candidate, census: Census) -> Verdict:
        column = candidate.column
        kept = list(filter(is_usable, common_values(census)))
        is_unique = is_nearly_unique(census.distinct, candidate.rows - census.nulls)
        if len(kept) <= _MOST_ONE_HOT or is_unique:
            return super().verdict(session, candidate, census)
        has_other = len(kept) < census.distinct + bool(census.nulls)
        note_kept_values(session, column, census, kept)
        return Verdict(Code(column.name, in_order(kept), has_other, reading_of(session, column)))

    def with_room_for(self, part: Category, values: int) -> tuple[Category, int]:
        if values <= limits.MAX_CATEGORIES:
            return super().with_room_for(part, values)
        return Code(**{each.name: getattr(part, each.name) for each in fields(part)}), limits.MAX_EMBEDDINGS

    def with_statistics(self, session: Session, part: Category, reports: Sequence[Report]) -> Category:
        return replace(part, untrained=rarer_than(least_rows(len(part.values)), reports))


KIND = CodeKind()
