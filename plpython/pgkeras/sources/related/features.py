"""The one query that gives a source its related features, for a fit, for a table and for a single row alike."""

from __future__ import annotations

from dataclasses import replace

from pgkeras import errors
from pgkeras.columns.spec import TypeName
from pgkeras.db.catalog import Column, Subquery
from pgkeras.db.names import identifier
from pgkeras.errors import PgKerasError
from pgkeras.sources.related.tables import Tables
from pgkeras.sources.related.timeline import Timeline
from pgkeras.sources.related.times import Axis, Moment, days_sql
from pgkeras.spec.related import Summary

MOST_COLUMNS = 1600
"""This is the server's limit for a table."""

_NUMBER = Column("", "double precision", TypeName(name="float8"), "float8", "number", False, False, readable=True)
LABEL = Column("", "text", TypeName(name="text"), "text", "category", False, False, readable=True)
_ZERO_WITHOUT_EVENTS = ("count", "times", "sum", "pending")


class Examples:
    """The source's rows, each joined to its lookups. A source without the column as_of is taken as of now."""

    def __init__(self, tables: Tables) -> None:
        self._tables, name = tables, tables.related.as_of
        has_as_of = any(column.name == name for column in tables.columns(None))
        self._as_of = tables.moment(None, str(name)) if has_as_of else Moment("now()", "timestamptz")
        self.as_of = Moment("as_of", self._as_of.type)
        self._selected = {self._as_of.if_known().sql: self.as_of.sql}
        self._lookups: set[int] = set()

    def select(self, sql: str, place: int | None = None) -> str:
        """Return the name of a new column, for an expression of the source or of the lookup `place`."""
        self._lookups.update([] if place is None else self._tables.related.path(place))
        return self._selected.setdefault(sql, f"example{len(self._selected)}")

    def keys_for(self, events: int) -> list[str]:
        related = self._tables.related
        first = related.event_path(events)[0]
        return [self.select(key.parent, related.tables[first].parent) for key in self._tables.keys(first)]

    def feature(self, summary: Summary) -> str:
        """Return the column that has a feature of a lookup."""
        tables, place = self._tables, summary.table
        if summary.function == "count":
            sql = f"({tables.keys(place)[0].child} IS NOT NULL)::int::float8"
        elif summary.function == "age":
            cutoff, time = self._compared(place, str(summary.column))
            sql = f"CASE WHEN {time} < {cutoff} THEN {days_sql(cutoff, time)} END"
        else:
            sql = tables.sql(place, str(summary.column))
        return self.select(sql, place)

    @property
    def query(self) -> str:
        tables, joins = self._tables, []
        for place in sorted(self._lookups):
            time = tables.related.tables[place].time
            joins.append(tables.join(place, " > ".join(self._compared(place, time)) if time else "true"))
        selected = ", ".join(f"{sql} AS {name}" for sql, name in self._selected.items())
        readable = ", ".join(column.sql for column in tables.columns(None) if column.readable)
        return f"SELECT {selected} FROM (SELECT {readable} FROM {tables.relation(None).sql}) source {' '.join(joins)}"

    def _compared(self, place: int, column: str) -> tuple[str, str]:
        moment = self._tables.moment(place, column)
        axis = Axis.of([moment], self._tables.related.zone)
        return axis.cutoff(self._as_of.if_known()), axis.event(moment.if_known())


def with_features(tables: Tables, is_one_row: bool = False) -> Subquery:
    """Return the source's rows and readable columns, followed by the summaries, which replace any of the same name."""
    source, summaries = tables.relation(None), tables.related.summaries
    taken = {summary.name for summary in summaries}
    kept = [column for column in tables.columns(None) if column.readable and column.name not in taken]
    if len(kept) + len(summaries) > MOST_COLUMNS:
        message = f"{source} and its {len(summaries)} related features have more than {MOST_COLUMNS} columns together"
        raise PgKerasError(errors.LIMIT_EXCEEDED, message, hint="Pass a query that selects fewer of its columns.")
    examples, timelines = Examples(tables), _Timelines(tables)
    values = [f"examples.{examples.select(tables.sql(None, column.name))}" for column in kept]
    for summary in summaries:
        is_of_events = tables.related.events_of(summary.table) is not None
        values.append(timelines.feature(summary) if is_of_events else f"examples.{examples.feature(summary)}")
    columns = [*kept, *(_column(tables, summary) for summary in summaries)]
    select_list = ", ".join(f"{value} AS {identifier(column.name)}" for value, column in zip(values, columns))
    joins = timelines.joins(examples, is_one_row)
    query = f"WITH examples AS ({examples.query}) SELECT {select_list} FROM examples {joins} OFFSET 0"
    return replace(Subquery.of(query, columns, str(source)), oid=source.oid)


class _Timelines:
    """The timelines of a query: one for each table of events, and one more for each of its second dates."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._made: dict[tuple[int, str | None], tuple[str, Timeline]] = {}

    def feature(self, summary: Summary) -> str:
        stream = summary.table, summary.second_date
        if stream not in self._made:
            peers = [each for each in self._tables.related.summaries if (each.table, each.second_date) == stream]
            self._made[stream] = f"timeline{len(self._made)}", Timeline(self._tables, *stream, peers)
        alias, timeline = self._made[stream]
        value = f"{alias}.{timeline.feature(summary)}"
        if summary.function in _ZERO_WITHOUT_EVENTS:
            value = f"coalesce({value}, 0)"
        if summary.function == "pending":
            return f"{self.feature(Summary('', summary.table, 'count'))} - {value}"
        return value

    def joins(self, examples: Examples, is_one_row: bool) -> str:
        """Return the joins.

        Each row of a timeline has an example, so a full join acts as a left join but rules out nested loops.
        """
        joins = []
        for (place, _), (alias, timeline) in self._made.items():
            keys = examples.keys_for(place)
            equalities = [
                f"examples.{name}{key.collation} = {alias}.key{number}"
                for number, (name, key) in enumerate(zip(keys, timeline.events.keys))
            ]
            condition = " AND ".join([*equalities, f"examples.as_of = {alias}.as_of"])
            joins.append(f"FULL JOIN ({timeline.query(keys, examples.as_of, is_one_row)}) {alias} ON {condition}")
        return " ".join(joins)


def _column(tables: Tables, summary: Summary) -> Column:
    if summary.function == "value":
        return replace(tables.column(summary.table, str(summary.column)), name=summary.name, in_primary_key=False)
    if summary.function == "last_label":
        return replace(LABEL, name=summary.name, has_names=True)
    return replace(_NUMBER, name=summary.name, is_amount=True)
