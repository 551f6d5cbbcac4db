"""The query behind madlib_examples: each entity at each date, with what happened within the horizon."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pgkeras import errors, limits
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import literal
from pgkeras.errors import PgKerasError
from pgkeras.sources.related import origin
from pgkeras.sources.related.tables import Tables
from pgkeras.sources.related.time_columns import require_time
from pgkeras.sources.related.times import DAY, Moment, is_overwritten

_OUTCOME = re.compile(r"\s*(?:(any|count)|(sum|avg|min|max)\s*(?:\((.+)\)|\sof\s(.+)))\s*", re.IGNORECASE | re.DOTALL)
_BIRTH = re.compile(r"birth|born|(^|[^a-z])dob([^a-z]|$)")
_MOST_EARLY_ENTITIES = 0.05
"""A date is not that of an entity's creation if more than this share of the entities have an event before it."""


@dataclass(frozen=True)
class Outcome:
    function: str
    column: str | None

    @classmethod
    def parse(cls, text: str | None) -> Outcome:
        match = _OUTCOME.fullmatch(text or "")
        if match is None:
            message = (
                f"outcome must be any, count, or sum, avg, min or max of a column, not '{errors.excerpt(text or '')}'"
            )
            raise PgKerasError(errors.INVALID_PARAMETER, message, hint="For example: outcome := 'sum(total)'.")
        column = match[3] or match[4]
        return cls((match[1] or match[2]).lower(), column and column.strip())

    @property
    def sql_type(self) -> str:
        return {"any": "boolean", "count": "bigint"}.get(self.function, "float8")


class Examples:
    """The entities are the source of `tables`, and `place` is that of the events. Intervals are given as SQL."""

    def __init__(self, tables: Tables, place: int, horizon: str) -> None:
        self._tables, self._session, self._place, self._horizon = tables, tables.session, place, horizon
        self._events = tables.events(place)
        self.as_of_type = self._events.axis.type
        self._entities = tables.relation(None).sql
        self._keys = [f"key{number}" for number in range(len(self._events.keys))]
        self.key_columns = [tables.column(None, name) for name in tables.related.tables[0].parent_keys]

    def usual_dates(self, every: str) -> list[str]:
        """Return dates that go back in steps of `every` from the latest whose horizon has ended, as SQL."""
        rows = self._session.rows(
            f"""SELECT at::text FROM (
                    SELECT began, ended, ended - {self._horizon} - step * {every} AS at
                    FROM ({self._span()}) span, generate_series(0, {limits.MAX_EXAMPLE_DATES - 1}) step
                    WHERE ended - began > (step - 1) * {every}
                ) dates WHERE at > began AND at + {self._horizon} <= ended ORDER BY dates.at"""
        )
        return [row["at"] for row in rows]

    def ended_dates(self, given: Sequence[str]) -> list[str]:
        """Return those of the timestamptz values whose horizon has ended."""
        at = self._events.axis.cutoff(Moment("given", "timestamptz"))
        rows = self._session.rows(
            f"""SELECT DISTINCT {at}::text AS at FROM ({self._span()}) span, unnest($1::timestamptz[]) given
                WHERE isfinite(given) AND {at} + {self._horizon} <= ended""",
            [*given],
        )
        return [row["at"] for row in rows]

    def creation_column(self, given: str | None) -> Column | None:
        """Return the entities' date of creation: the latest of their dates that comes before their events."""
        tables, source = self._tables, self._tables.relation(None)
        if given is not None:
            return require_time(catalog.pick(tables.columns(None), given, source, "created_column"), source)
        dates = [
            column
            for column in tables.columns(None)
            if column.type_class == "time"
            and column.readable
            and not (is_overwritten(column) or _BIRTH.search(column.name.lower()))
        ]
        fitting = []
        for column in dates:
            created = self._events.axis.start(tables.moment(None, column.name))
            (facts,) = self._session.rows(
                f"""SELECT count(*) = count({created}) AS is_complete, count(firsts.began) AS active,
                           count(CASE WHEN firsts.began < date_trunc('day', {created}) THEN 1 END) AS early,
                           sum(CASE WHEN isfinite({created}) THEN date_part('epoch', {created})::int8 END) AS lateness
                    FROM {self._with_first_events()}"""
            )
            if facts["is_complete"] and facts["early"] <= _MOST_EARLY_ENTITIES * facts["active"]:
                fitting.append((facts["lateness"] or 0, column))
        return max(fitting, key=lambda pair: pair[0], default=(0, None))[1]

    def query(self, outcome: Outcome, dates: Sequence[str], created: Column | None, active: str | None) -> str:
        axis, keys = self._events.axis, ", ".join(self._keys)
        listed = f"SELECT unnest(ARRAY[{', '.join(map(literal, dates))}]::{axis.sql_type}[]) AS as_of"
        existed = (
            "firsts.began"
            if created is None
            else f"least(firsts.began, {axis.event(self._tables.moment(None, created.name))})"
        )
        key_list = ", ".join(f"source.{column.sql} AS own{number}" for number, column in enumerate(self.key_columns))
        matched = ", ".join(
            f"{key.parent}{key.collation} AS {name}" for key, name in zip(self._events.keys, self._keys)
        )
        known = f"({', '.join(f'source.{column.sql}' for column in self.key_columns)}) IS NOT NULL"
        entities = f"SELECT {key_list}, {matched}, {existed} AS existed FROM {self._with_first_events()} WHERE {known}"
        pairs = f"({entities}) entities JOIN ({listed}) dates ON existed < as_of"
        if active:
            recent = self._in_windows(listed, f"as_of - {active}", "as_of", active, "1")
            pairs += f" JOIN (SELECT DISTINCT {keys}, as_of FROM {recent}) recent USING ({keys}, as_of)"
        value, aggregate, answer = self._outcome_sqls(outcome)
        ahead = self._in_windows(listed, "as_of", f"as_of + {self._horizon}", self._horizon, value)
        owned = ", ".join(f"own{number}" for number in range(len(self._keys)))
        return f"""SELECT {owned}, as_of::{self.as_of_type} AS {origin.AS_OF}, {answer} AS {origin.OUTCOME} FROM {pairs}
            LEFT JOIN (SELECT {keys}, as_of, {aggregate} AS result FROM {ahead} GROUP BY {keys}, as_of) results
            USING ({keys}, as_of) WHERE {answer} IS NOT NULL"""

    def _outcome_sqls(self, outcome: Outcome) -> tuple[str, str, str]:
        """Return an event's value, the aggregate of those, and the outcome in terms of that aggregate's `result`."""
        if outcome.column is None:
            return "1", "count(*)", "(result IS NOT NULL)" if outcome.function == "any" else "coalesce(result, 0)"
        tables, place = self._tables, self._place
        value, _ = tables.number(
            place, catalog.pick(tables.columns(place), outcome.column, tables.relation(place)).name
        )
        total = "sum(value::numeric)::float8"
        aggregate = {"sum": total, "avg": f"{total} / nullif(count(value), 0)"}.get(outcome.function)
        answer = "coalesce(result, 0)" if outcome.function == "sum" else "result"
        return value, aggregate or f"{outcome.function}(value)::float8 + 0", answer

    def _in_windows(self, dates: str, start: str, end: str, length: str, value: str) -> str:
        """Return a FROM item with each event once for each date whose window holds it.

        Time is cut into buckets as long as a window, so that an equality pairs an event with only a few dates.
        """

        def bucket(time: str) -> str:
            return f"floor(date_part('epoch', {time}) / date_part('epoch', {length}))::int8"

        events = self._events
        return f"""(SELECT {self._event_keys()}, {events.time} AS at, {value} AS value {events.clauses}) events
            JOIN (SELECT as_of, generate_series({bucket(start)}, {bucket(end)}) AS bucket FROM ({dates}) dates) windows
            ON {bucket("at")} = bucket AND at >= {start} AND at < {end}"""

    def _span(self) -> str:
        """Return a query for the first event's time, and for the time up to which the events are complete."""
        events = self._events
        last = f"max({events.time})" + (" + interval '1 day'" if self.as_of_type == "date" else "")
        seconds = self._session.value(f"SELECT date_part('epoch', {self._horizon})")
        unit = "day" if seconds >= DAY else "hour" if seconds >= 3600 else "second"
        ended = f"date_trunc('{unit}', least({last}, {events.axis.start(Moment('now()', 'timestamptz'))}))"
        return f"SELECT min({events.time}) AS began, {ended} AS ended {events.clauses} HAVING count(*) > 0"

    def _with_first_events(self) -> str:
        events = self._events
        firsts = f"SELECT {self._event_keys()}, min({events.time}) AS began {events.clauses}"
        groups = ", ".join(str(number) for number in range(1, len(self._keys) + 1))
        equal = " AND ".join(
            f"{key.parent}{key.collation} = firsts.{name}" for key, name in zip(events.keys, self._keys)
        )
        columns = ", ".join(
            column.sql
            for column in self._tables.columns(None)
            if column.readable and (column.type_class == "time" or column in self.key_columns)
        )
        return (
            f"(SELECT {columns} FROM {self._entities}) source LEFT JOIN ({firsts} GROUP BY {groups}) firsts ON {equal}"
        )

    def _event_keys(self) -> str:
        return ", ".join(f"{key.child}{key.collation} AS {name}" for key, name in zip(self._events.keys, self._keys))
