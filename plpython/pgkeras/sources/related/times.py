"""Comparing dates, timestamps and timestamptzs, in a way that no session setting changes.

A row sees an event only if the event was over before the row's as_of. So a date in an event stands for the end of its
day, and a date as as_of for the start of its day.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pgkeras.db.catalog import Column
from pgkeras.db.names import literal

DAY = 86400

_OVERWRITTEN = re.compile(r"(^|[^a-z])(last|latest|next)([^a-z]|$)|update|modif|changed|edited|synced|refreshed")


class Moment(NamedTuple):
    sql: str
    type: str
    """This is date, timestamp or timestamptz."""

    @property
    def is_known(self) -> str:
        """Return a condition that is false for NULL, infinity, and years so far off that arithmetic would overflow."""
        return f"coalesce({self.sql}::{self.type} BETWEEN '4500-01-01 BC' AND '10001-01-01', false)"

    def if_known(self) -> Moment:
        return Moment(f"(CASE WHEN {self.is_known} THEN {self.sql} END)", self.type)


@dataclass(frozen=True)
class Axis:
    """The type in which some times are compared. It is that of the events, so that few values need converting."""

    type: str
    zone: str

    @classmethod
    def of(cls, moments: Iterable[Moment], zone: str) -> Axis:
        types = {moment.type for moment in moments}
        return cls(next((each for each in ("timestamptz", "timestamp") if each in types), "date"), zone)

    @property
    def sql_type(self) -> str:
        return "timestamptz" if self.type == "timestamptz" else "timestamp"

    def event(self, moment: Moment) -> str:
        """Return a value that is less than `cutoff` of a time exactly if the event was over by then."""
        if moment.type == "date" and self.type != "date":
            return self.start(Moment(f"({moment.sql}::timestamp + interval '86399.999999 seconds')", "timestamp"))
        return self.start(moment)

    def cutoff(self, as_of: Moment) -> str:
        return f"date_trunc('day', {self.start(as_of)})" if self.type == "date" else self.start(as_of)

    def start(self, moment: Moment) -> str:
        value = f"{moment.sql}::{'timestamptz' if moment.type == 'timestamptz' else 'timestamp'}"
        is_converted = (moment.type == "timestamptz") != (self.type == "timestamptz")
        return f"({value} AT TIME ZONE {literal(self.zone)})" if is_converted else value


def days_sql(later: str, earlier: str) -> str:
    return f"(date_part('epoch', {later} - {earlier}) / {DAY})"


def is_overwritten(column: Column) -> bool:
    """Return whether the name suggests a date that replaces its earlier values, as updated_at and lastLogin do."""
    return _OVERWRITTEN.search(spaced(column.name)) is not None


def spaced(name: str) -> str:
    """Return a name in lower case, with its words apart even if it was in camel case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
