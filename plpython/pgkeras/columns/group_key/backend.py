"""The columns of group_by, in which every value counts, however rare."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pgkeras import errors, limits
from pgkeras.columns.backend import spellings
from pgkeras.columns.backend.kinds import Candidate, Report, Verdict
from pgkeras.columns.category.backend import CategoryKind, in_order, reading_of
from pgkeras.columns.category.spec import Category
from pgkeras.columns.group_key.spec import DATE, INSTANT, JSON_TEXT, NUMBER, TIMESTAMP, GroupKey
from pgkeras.db.catalog import Column
from pgkeras.db.session import Row, Session
from pgkeras.engine.survey.scans import Census, CensusRequest, take_census
from pgkeras.errors import PgKerasError

_SPELT_AS_IN_JSON = ("time", "timetz", "inet", "cidr", "macaddr", "macaddr8", "oid")
"""No setting changes how these types are written."""
_TIMES = {"date": DATE, "timestamp": TIMESTAMP, "timestamptz": INSTANT}


class GroupKeyKind(CategoryKind):
    def key_for(self, session: Session, candidate: Candidate) -> GroupKey:
        """Survey a column of group_by."""
        column = candidate.column
        reading = _reading_of(session, column)
        if reading in (*_TIMES.values(), JSON_TEXT):
            candidate = replace(candidate, column=_as_text(reading, column), choice=spellings.EXACT)
        census = take_census(session, candidate.source, {column.name: self.census(session, candidate, {})})[column.name]
        if len(census.counts) < census.distinct:
            raise too_many_groups(census.distinct)
        key = self.propose(session, candidate, {}, census).feature
        assert isinstance(key, GroupKey)
        return replace(key, reading=reading)

    def census(self, session: Session, candidate: Candidate, facts: Row) -> CensusRequest:
        return replace(super().census(session, candidate, facts), most=spellings.MOST_SPELLINGS)

    def verdict(self, session: Session, candidate: Candidate, census: Census) -> Verdict:
        values = [each for each in census.counts if len(each or "") <= limits.MAX_LABEL_CHARACTERS]
        if len(values) < len(census.counts):
            raise unusable_key(candidate.column.name)
        return Verdict(GroupKey(candidate.column.name, in_order(values)))

    def field_sql(self, session: Session, part: Category, column: Column) -> str:
        return super().field_sql(session, part, _as_text(part.reading, column))

    def with_statistics(self, session: Session, part: Category, reports: Sequence[Report]) -> Category:
        return part

    def unseen_sql(self, session: Session, part: Category, column: Column) -> str | None:
        return super().unseen_sql(session, part, _as_text(part.reading, column))


def too_many_groups(count: int) -> PgKerasError:
    return PgKerasError(
        errors.LIMIT_EXCEEDED,
        f"group_by makes {count} groups, and the limit is {limits.MAX_GROUPS}",
        hint="Leave out group_by. The default network learns an embedding for each value of such a column.",
    )


def unusable_key(name: str) -> PgKerasError:
    return PgKerasError(
        errors.DATA_EXCEPTION,
        f'column "{name}" of group_by has a value that cannot name a group',
        f"A key is a finite number of up to 40 digits, or has at most {limits.MAX_LABEL_CHARACTERS} characters.",
        "Replace such values in a view, for instance with NULL.",
    )


def _reading_of(session: Session, column: Column) -> str:
    if not column.is_array:
        if column.base in _TIMES:
            return _TIMES[column.base]
        if column.base in _SPELT_AS_IN_JSON:
            return JSON_TEXT
        if column.type_class == "number":
            return NUMBER
        if column.type_class in ("category", "time") or column.base == "uuid":
            return reading_of(session, column)
    message = f'column "{column.name}" has type {column.type_sql}, which group_by cannot take'
    raise PgKerasError(errors.DATATYPE_MISMATCH, message, hint="Cast it to text in a view.")


def _as_text(reading: str, column: Column) -> Column:
    """Return a column of a type that no category has, as the text that the worker makes of its JSON."""
    if reading == INSTANT:
        text = f"((to_json({column.sql}::timestamptz AT TIME ZONE 'UTC') #>> '{{}}') || 'Z')"
    elif reading in (DATE, TIMESTAMP):  # The column may have become another type of time, or a text.
        text = f"(to_json({column.sql}::{reading}) #>> '{{}}')"
    elif reading == JSON_TEXT:
        text = f"(to_json({column.sql}) #>> '{{}}')"
    else:
        return column
    return replace(column, expression=text, base="text", type_class="category")


KIND = GroupKeyKind()
