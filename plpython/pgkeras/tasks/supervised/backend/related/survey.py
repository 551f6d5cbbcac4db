"""Facts about the related tables, from a sample of the examples."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pgkeras.db import hashing
from pgkeras.db.catalog import Column, Subquery
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.db.spelling import label_sql
from pgkeras.engine.profile.source import Source
from pgkeras.engine.profile.survey import Census, CensusRequest, take_census
from pgkeras.sources import holding
from pgkeras.sources.related.features import LABEL, Examples, with_features
from pgkeras.sources.related.tables import Tables
from pgkeras.sources.related.timeline import label_of
from pgkeras.spec.related import Related, Summary

_SAMPLED_EXAMPLES = 2000
_COUNTED_FOR_KEY = 50
"""A census counts only a key's latest events, so that no one key decides it."""
_FETCHED_FOR_KEY = 10
_LISTED_VALUES = 30

Placed = tuple[int, Column]
"""A column, with the place of its table."""


class Survey:
    def __init__(self, session: Session, related: Related, sample: Relation) -> None:
        self._session, self._related, self._sample = session, related, sample

    def values(self, summaries: Sequence[Summary]) -> list[list[Any]]:
        """Return each summary's values in the sample."""
        if not summaries:
            return []
        named = [replace(summary, name=f"pgkeras summary {number}") for number, summary in enumerate(summaries)]
        query = with_features(Tables(self._session, self._related.with_summaries(named), self._sample)).query
        rows: list[Row] = self._session.rows(query)
        return [[row[summary.name] for row in rows] for summary in named]

    def censuses(self, place: int, columns: Sequence[Placed]) -> list[Census]:
        """Count the values of some columns in the events of the table `place` that the sample may see."""
        rows = Subquery.of(self._latest_events(place, columns, "at < cutoff", _COUNTED_FOR_KEY), [], "the events")
        requests = {str(number): CensusRequest(f"label{number}", _LISTED_VALUES) for number in range(len(columns))}
        return list(take_census(self._session, Source(rows, rows, replace(LABEL, name="at")), requests).values())

    def stored_values(self, place: int, columns: Sequence[Placed]) -> list[list[str | None]]:
        """Return each column's values in the newest events of the sample's keys, whatever their as_of.

        These show how the table is filled in, since the newest events still wait for their second dates.
        """
        rows = self._session.rows(self._latest_events(place, columns, "true", _FETCHED_FOR_KEY))
        return [[row[f"label{number}"] for row in rows] for number in range(len(columns))]

    def _latest_events(self, place: int, columns: Sequence[Placed], condition: str, for_key: int) -> str:
        tables = Tables(self._session, self._related, self._sample)
        examples, events = Examples(tables), tables.events(place, [table for table, _ in columns])
        keys = examples.keys_for(place)
        listed, own = ", ".join(keys), ", ".join(f"{key.own} AS {name}" for key, name in zip(events.keys, keys))
        labels = "".join(f", {label_of(tables, t, each.name)} AS label{n}" for n, (t, each) in enumerate(columns))
        cutoff = f"max({events.axis.cutoff(examples.as_of)}) AS cutoff"
        return f"""SELECT * FROM (
                SELECT events.*, rank() OVER (PARTITION BY {listed} ORDER BY at DESC) AS age
                FROM (SELECT {own}, {events.time} AS at{labels} {events.clauses}) events
                JOIN (SELECT {listed}, {cutoff} FROM ({examples.query}) examples GROUP BY {listed}) latest
                USING ({listed}) WHERE {condition}
            ) ranked WHERE age <= {for_key}"""


@contextmanager
def surveyed(session: Session, related: Related, source: Relation) -> Iterator[Survey]:
    """A hash of the keys and as_of picks the sample, so the order of the rows has no effect."""
    tables = Tables(session, related, source)
    wanted = [name for table in related.tables if table.parent is None for name in table.parent_keys]
    columns = [tables.column(None, name) for name in dict.fromkeys([*wanted, *filter(None, [related.as_of])])]
    text = " || ',' || ".join(f"coalesce({label_sql(column)}, '')" for column in columns)
    digest = hashing.hash_sql(session, f"convert_to({text}, 'UTF8')")
    query = f"""SELECT * FROM (SELECT DISTINCT {", ".join(column.sql for column in columns)} FROM {source.sql}) examples
        ORDER BY {digest} COLLATE "C" LIMIT {_SAMPLED_EXAMPLES}"""
    # Every step reads a table of events at most once, whatever the planner expects of the sample.
    settings = session.settings(enable_nestloop="off", jit="off", extra_float_digits="3")
    with holding.in_table(session, Subquery.of(query, columns, str(source))) as sample, settings:
        yield Survey(session, related, sample)
