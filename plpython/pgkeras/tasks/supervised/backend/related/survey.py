"""Facts about the related tables, from a sample of the examples."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pgkeras import errors
from pgkeras.db import catalog, hashing
from pgkeras.db.catalog import Column, Subquery
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Row, Session
from pgkeras.db.spelling import label_sql
from pgkeras.engine.survey.scans import Census, CensusRequest, start_sql, take_census
from pgkeras.engine.survey.source import Source
from pgkeras.errors import PgKerasError
from pgkeras.sources import holding
from pgkeras.sources.readings.backend.expressions import JSON_TYPES, computed, read_column
from pgkeras.sources.readings.backend.finding import find_readings
from pgkeras.sources.related.features import LABEL, Examples, with_features
from pgkeras.sources.related.tables import Tables
from pgkeras.sources.related.timeline import label_of
from pgkeras.sources.related.times import Moment
from pgkeras.spec.related import Related, Summary

_SAMPLED_EXAMPLES = 2000
_COUNTED_FOR_KEY = 50
"""A census counts only a key's latest events, so that no one key decides it."""
_FETCHED_FOR_KEY = 10
_LISTED_VALUES = 30
_READ_VALUES = 300
_NO_TIME = {"0", "0.0", "-1", "-1.0"}
"""A column of times since 1970 may hold these in the place of NULL."""
_LIKE_A_DATE = re.compile(r"\d[-/. ]\w+[-/. ]\d")
_MAY_BE_TIME = re.compile(r"\d{8}|\d[-/]\d|\d\.\d+\.\d|[^\W\d].*\d\d|\d[^\W\d]")
"""This spares plain numbers and plain words the search for a format."""

Placed = tuple[int, Column]
"""This pairs a column with the place of its table."""


class Survey:
    def __init__(self, session: Session, related: Related, sample: Relation) -> None:
        self._session, self._related, self._sample = session, related, sample

    def values(self, summaries: Sequence[Summary]) -> list[list[Any]]:
        """Return each summary's values in the sample."""
        return self.dated_values(summaries)[1]

    def censuses(self, place: int, columns: Sequence[Placed]) -> list[Census]:
        """Count the values of some columns in the events of the table `place` that the sample may see."""
        rows = Subquery.of(self._latest_events(place, columns, "at < cutoff", _COUNTED_FOR_KEY), [], "the events")
        requests = {str(each): CensusRequest(start_sql(f"label{each}"), _LISTED_VALUES) for each in range(len(columns))}
        return list(take_census(self._session, Source(rows, rows, replace(LABEL, name="at")), requests).values())

    def stored_values(self, place: int, columns: Sequence[Placed]) -> list[list[str | None]]:
        """Return the times of the newest events of the sample's keys, whatever their as_of, and each column's values.

        These show how the table is filled in, since the newest events still wait for their second dates.
        """
        rows = self._session.rows(self._latest_events(place, columns, "true", _FETCHED_FOR_KEY))
        return [[row[name] for row in rows] for name in ("at", *(f"label{each}" for each in range(len(columns))))]

    def dated_values(self, summaries: Sequence[Summary]) -> tuple[list[float | None], list[list[Any]]]:
        """Return the as_of of each example in seconds, along with each summary's values."""
        named = [replace(summary, name=f"pgkeras summary {number}") for number, summary in enumerate(summaries)]
        query = with_features(Tables(self._session, self._related.with_summaries(named), self._sample)).query
        rows: list[Row] = self._session.rows(query)
        as_of = self.seconds([row.get(self._related.as_of or "") for row in rows])
        return as_of, [[row[summary.name] for row in rows] for summary in named]

    def share_without_row(self, place: int) -> float:
        """Return the share of the examples with a key for which the lookup `place` has no row."""
        tables = Tables(self._session, self._related, self._sample)
        examples, keys = Examples(tables), tables.keys(place)
        has_key = examples.select(f"({', '.join(key.parent for key in keys)}) IS NOT NULL", place)
        has_none = examples.select(f"{keys[0].child} IS NULL", place)
        query = f"SELECT avg({has_none}::int)::float8 FROM ({examples.query}) examples WHERE {has_key}"
        return float(self._session.value(query) or 0)

    def seconds(self, times: Sequence[Any]) -> list[float | None]:
        """Return the texts of dates or timestamps as seconds since 1970."""
        is_known = Moment("value", "date").is_known
        return self._converted(times, f"CASE WHEN {is_known} THEN value::timestamptz END")

    def times_in(self, column: Column, values: Sequence[Any]) -> list[float | None] | None:
        """Return a column's values as seconds since 1970, if they are times. A text, a number or JSON may hold one."""
        if column.type_class == "time":
            return self.seconds(values)
        may_hold_time = catalog.is_text(column) or column.type_class == "number" or column.base in JSON_TYPES
        distinct = sorted({str(value) for value in values if value is not None and not column.is_array} - _NO_TIME)
        if not may_hold_time or not any(map(_MAY_BE_TIME.search, distinct)):
            return None
        base = "jsonb" if column.base in JSON_TYPES else "text"
        sampled = computed(column.name, base, None)
        distinct.sort(key=len)  # The least and the greatest number decide whether numbers are times.
        listed = ", ".join(map(literal, [*distinct[: -1 : 1 + len(distinct) // _READ_VALUES], distinct[-1]]))
        rows = Subquery.of(f"SELECT unnest(ARRAY[{listed}]::{base}[]) AS {sampled.sql}", [sampled], "the related table")
        try:
            found = find_readings(self._session, rows, [sampled], {})
        except PgKerasError as error:
            if error.sqlstate != errors.DATA_EXCEPTION:
                raise
            # Dates in an ambiguous or mixed format might lie anywhere.
            are_dates = sum(bool(_LIKE_A_DATE.search(each)) for each in distinct) > len(distinct) / 2
            return [math.inf if _LIKE_A_DATE.search(str(value)) else None for value in values] if are_dates else None
        given = {column.name: replace(sampled, expression=f"value::{base}")}
        readings = [each.reading.lenient() for each in found if each.reading.format.base in catalog.TIME_TYPES]
        times = [f"{read.sql}::timestamptz" for each in readings if (read := read_column(self._session, each, given))]
        return self._converted(values, f"greatest({', '.join(times)})") if times else None

    def _converted(self, values: Sequence[Any], time: str) -> list[float | None]:
        """Convert values to seconds since 1970. `time` is SQL for the timestamptz that the text `value` stands for."""
        texts = [None if value is None else str(value) for value in values]
        query = f"SELECT value, date_part('epoch', {time}) AS seconds FROM unnest($1::text[]) value"
        found = {row["value"]: row["seconds"] for row in self._session.rows(query, [*filter(None, {*texts})])}
        return [found.get(text) for text in texts]

    def _latest_events(self, place: int, columns: Sequence[Placed], condition: str, for_key: int) -> str:
        tables = Tables(self._session, self._related, self._sample)
        examples, events = Examples(tables), tables.events(place, [table for table, _ in columns])
        keys = examples.keys_for(place)
        listed, key_list = ", ".join(keys), ", ".join(f"{key.child} AS {name}" for key, name in zip(events.keys, keys))
        texts = (
            tables.sql(t, each.name) if each.type_class == "time" else label_of(tables, t, each.name)
            for t, each in columns
        )
        labels = "".join(f", {text} AS label{number}" for number, text in enumerate(texts))
        cutoff = f"max({events.axis.cutoff(examples.as_of)}) AS cutoff"
        return f"""SELECT * FROM (
                SELECT events.*, rank() OVER (PARTITION BY {listed} ORDER BY at DESC) AS age
                FROM (SELECT {key_list}, {events.time} AS at{labels} {events.clauses}) events
                JOIN (SELECT {listed}, {cutoff} FROM ({examples.query}) examples GROUP BY {listed}) latest
                USING ({listed}) WHERE {condition}
            ) ranked WHERE age <= {for_key}"""


@contextmanager
def surveyed(session: Session, related: Related, source: Relation) -> Iterator[Survey]:
    """Sample the examples by a hash of the keys and as_of, so that the order of the rows has no effect."""
    tables = Tables(session, related, source)
    wanted = [name for table in related.tables if table.parent is None for name in table.parent_keys]
    columns = [tables.column(None, name) for name in dict.fromkeys([*wanted, *filter(None, [related.as_of])])]
    text = " || ',' || ".join(f"coalesce({label_sql(column)}, '')" for column in columns)
    digest = hashing.hash_sql(session, f"convert_to({text}, 'UTF8')")
    query = f"""SELECT * FROM (SELECT DISTINCT {", ".join(column.sql for column in columns)} FROM {source.sql}) examples
        ORDER BY {digest} COLLATE "C" LIMIT {_SAMPLED_EXAMPLES}"""
    # Every step reads a table of events at most once, whatever the planner expects of the sample.
    settings = session.settings(enable_nestloop="off", jit="off", extra_float_digits="3", DateStyle="ISO")
    with holding.in_table(session, Subquery.of(query, columns, str(source))) as sample, settings:
        yield Survey(session, related, sample)
