"""The summaries of one table of events, from one sort.

The events are sorted by key and time together with probes, which are rows that stand at each as_of and at the start of
each window. Running totals pass over all of them, and a window's total is the difference between two probes. So the
cost follows the events plus the examples, and a probe cannot see an event that is sorted after it.

Sums are taken in exact arithmetic, so neither the order of the rows nor the events outside a window change any bit.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pgkeras.db.names import literal
from pgkeras.db.spelling import label_sql
from pgkeras.sources.related.tables import Tables
from pgkeras.sources.related.times import Moment, days_sql
from pgkeras.spec.related import Summary

_LABEL_CHARACTERS = 200
_STAMP = "(2000000000000000000 + (seconds * 1000000)::int8)::text"
"""This SQL writes a time as a text that sorts as the time does."""
_STAMP_DIGITS = 19


class Timeline:
    """The query over one table of events. Call `feature` for each summary, and then `query`."""

    def __init__(self, tables: Tables, place: int, second_date: str | None, summaries: Sequence[Summary]) -> None:
        self._tables, self._place, self._second_date = tables, place, second_date
        self.events = tables.events(place, [each.column_table for each in summaries if each.column], second_date)
        self._windows = sorted({each.seconds for each in summaries if each.seconds})
        self._inputs: dict[tuple[str, str], str] = {}
        """This maps an expression of an event, and its type, to its name in the sorted rows."""
        self._totals: dict[str, str] = {}
        self._features: dict[str, str] = {}

    def feature(self, summary: Summary) -> str:
        """Return the name of the query's column that has this summary."""
        return self._features.setdefault(self._expression(summary), f"feature{len(self._features)}")

    def query(self, example_keys: Sequence[str], as_of: Moment, is_one_row: bool) -> str:
        """Return the columns key0..., as_of and the features, for each key and as_of of the CTE `examples`."""
        keys = ", ".join(f"key{number}" for number in range(len(example_keys)))
        totals = ", ".join(f"{sql} AS {name}" for sql, name in self._totals.items())
        features = ", ".join(f"{sql} AS {name}" for sql, name in self._features.items())
        events, probes = self._events(example_keys, as_of, is_one_row), self._probes(example_keys, as_of)
        # An event's as_of is NULL, so a probe comes before the events at its own time.
        return f"""SELECT {keys}, as_of, {features} FROM (
                SELECT {keys}, as_of, probe, at, {totals}
                FROM ({events} UNION ALL {probes}) merged
                WINDOW so_far AS (PARTITION BY {keys} ORDER BY at, as_of NULLS LAST ROWS UNBOUNDED PRECEDING)
            ) running WHERE probe IS NOT NULL GROUP BY {keys}, as_of"""

    def _events(self, example_keys: Sequence[str], as_of: Moment, is_one_row: bool) -> str:
        events = self.events
        keys = ", ".join(f"{key.child}{key.collation} AS key{number}" for number, key in enumerate(events.keys))
        inputs = "".join(f", {sql} AS {name}" for (sql, _), name in self._inputs.items())
        wanted = f"SELECT {', '.join(example_keys)} FROM examples"
        if not is_one_row:  # A planner that expected one example might scan all the events for each.
            wanted += f" UNION ALL SELECT {', '.join(['NULL'] * len(example_keys))} FROM generate_series(1, 100)"
        return f"""SELECT {keys}, {events.time} AS at, NULL::{as_of.type} AS as_of, NULL::int AS probe{inputs}
            {events.clauses} AND ({", ".join(key.child for key in events.keys)}) IN ({wanted})"""

    def _probes(self, example_keys: Sequence[str], as_of: Moment) -> str:
        keys = ", ".join(name + key.collation for name, key in zip(example_keys, self.events.keys))
        nulls = "".join(f", NULL::{sql_type}" for _, sql_type in self._inputs)
        listed = ", ".join([*example_keys, as_of.sql])
        at = f"{self.events.axis.cutoff(as_of)} - probe * interval '1 second'"
        return f"""SELECT {keys}, {at}, {as_of.sql}, probe{nulls}
            FROM (SELECT DISTINCT {listed} FROM examples WHERE ({listed}) IS NOT NULL) asked,
                 (VALUES {", ".join(f"({seconds}::int8)" for seconds in [0, *self._windows])}) probes(probe)"""

    def _expression(self, summary: Summary) -> str:
        """Return the summary in terms of aggregates over the probes of one example."""
        function, seconds = summary.function, summary.seconds
        if function in ("count", "pending"):
            return self._count(seconds)
        if function == "times":
            return self._distinct_times(seconds)
        if function in ("since_first", "since_last"):
            return days_sql("max(at)", self._time_of("min" if function == "since_first" else "max"))
        if function == "between":
            return (
                f"{days_sql(self._time_of('max'), self._time_of('min'))} / nullif({self._distinct_times(None)} - 1, 0)"
            )
        if function == "share":
            label = self._label(summary)
            has_value = (
                f"{label} IS NULL AND probe IS NULL" if summary.value is None else f"{label} = {literal(summary.value)}"
            )
            matching = self._within(f"count(CASE WHEN {has_value} THEN 1 END) OVER so_far", seconds)
            return f"{matching} / nullif({self._count(seconds)}, 0)"
        if function == "last_label":
            self._input(f"date_part('epoch', {self.events.time})", "float8", "seconds")
            latest = self._at_as_of(f'max(({_STAMP} || {self._label(summary)}) COLLATE "C") OVER so_far')
            return f"substr({latest}, {_STAMP_DIGITS + 1})"
        return self._of_number(summary)

    def _of_number(self, summary: Summary) -> str:
        function, seconds = summary.function, summary.seconds
        if function == "delay":
            sql, sql_type = self._delay(), "float8"
        else:
            sql, sql_type = self._tables.number(summary.column_table, str(summary.column))
        number = self._input(sql, sql_type)
        if function in ("min", "max"):  # Adding zero makes -0 equal to 0 in its bits too.
            return f"{self._at_as_of(f'{function}({number}) OVER so_far')}::float8 + 0"
        if function == "last":  # Of several events at the last time, the greatest value counts.
            self._input(f"date_part('epoch', {self.events.time})", "float8", "seconds")
            pair = f"CASE WHEN {number} IS NOT NULL THEN ARRAY[seconds, {number}::float8] END"
            return f"({self._at_as_of(f'max({pair}) OVER so_far')})[2] + 0"
        total = self._within(f"sum({number}{'::numeric' if sql_type == 'float8' else ''}) OVER so_far", seconds)
        if function == "sum":
            return total
        return f"{total} / nullif({self._within(f'count({number}) OVER so_far', seconds)}, 0)"

    def _delay(self) -> str:
        """Return the days from an event to its second date."""
        axis, tables = self.events.axis, self._tables
        began = f"greatest({', '.join(map(axis.start, tables.times(self._place)))})"
        return days_sql(axis.start(tables.moment(self._place, str(self._second_date))), began)

    def _label(self, summary: Summary) -> str:
        return self._input(label_of(self._tables, summary.column_table, str(summary.column)), "text")

    def _count(self, seconds: int | None) -> str:
        return self._within("row_number() OVER so_far - count(probe) OVER so_far", seconds)

    def _distinct_times(self, seconds: int | None) -> str:
        """Count the distinct times by rank. No two probes are peers, so each adds one to the rank."""
        return self._within("dense_rank() OVER so_far - count(probe) OVER so_far", seconds)

    def _time_of(self, extreme: str) -> str:
        return self._at_as_of(f"{extreme}(CASE WHEN probe IS NULL THEN at END) OVER so_far")

    def _within(self, running: str, seconds: int | None) -> str:
        total = f"coalesce({self._at_as_of(running)}, 0)"
        if seconds:
            total += f" - coalesce({self._at_probe(running, seconds)}, 0)"
        return f"({total})::float8"

    def _at_as_of(self, running: str) -> str:
        return self._at_probe(running, 0)

    def _at_probe(self, running: str, seconds: int) -> str:
        name = self._totals.setdefault(running, f"total{len(self._totals)}")
        return f"max(CASE probe WHEN {seconds} THEN {name} END)"

    def _input(self, sql: str, sql_type: str, name: str | None = None) -> str:
        return self._inputs.setdefault((sql, sql_type), name or f"input{len(self._inputs)}")


def label_of(tables: Tables, place: int, name: str) -> str:
    """Return a column of an event as the text by which its values are told apart."""
    text = label_sql(replace(tables.column(place, name), expression=tables.sql(place, name)))
    return f'substr({text}, 1, {_LABEL_CHARACTERS}) COLLATE "C"'
