"""What a model stores about its related tables. It is untrusted, so it holds names and numbers, and never SQL."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal, Optional

from pgkeras import limits
from pgkeras.spec.serialiser import damaged

Function = Literal[
    "value",
    "age",
    "count",
    "times",
    "since_first",
    "since_last",
    "between",
    "pending",
    "delay",
    "sum",
    "mean",
    "min",
    "max",
    "last",
    "last_label",
    "share",
]
_OF_ONE_ROW = ("value", "age", "count")
_OF_A_COLUMN = ("value", "age", "sum", "mean", "min", "max", "last", "last_label", "share")
_OF_A_SECOND_DATE = ("pending", "delay")
_MOST_SECONDS = 100 * 366 * 86400


@dataclass(frozen=True)
class RelatedTable:
    label: str
    """The names of the table's features begin with this label."""
    schema: str
    name: str
    parent: Optional[int]  # noqa: UP045 - Python 3.9 evaluates it.
    """This is the place of the earlier table that it is joined to, or None for the source."""
    keys: list[str]
    parent_keys: list[str]
    is_lookup: bool
    """This says whether a row of the parent has at most one row here. If not, this is a table of events."""
    time: Optional[str] = None  # noqa: UP045
    """This is the column that says from when a row counts."""


@dataclass(frozen=True)
class Summary:
    """One feature."""

    name: str
    table: int
    function: Function
    column: Optional[str] = None  # noqa: UP045
    column_table: int = 0
    """This is the place of the table that has `column`, which is `table` or one of its lookups."""
    seconds: Optional[int] = None  # noqa: UP045
    """This is the length of the window, or None for all time."""
    value: Optional[str] = None  # noqa: UP045
    """This is the value whose share is taken. None stands for NULL."""
    second_date: Optional[str] = None  # noqa: UP045
    """If this names a column, an event counts only from that date on."""


@dataclass(frozen=True)
class Related:
    tables: list[RelatedTable]
    summaries: list[Summary]
    as_of: Optional[str]  # noqa: UP045
    zone: str
    """This is the time zone in which a date or a timestamp is compared with a timestamptz."""

    def check(self) -> None:
        """Refuse a description from which no query can be made."""
        if len(self.tables) > limits.MAX_RELATED_TABLES or len(self.summaries) > limits.MAX_FEATURES:
            raise damaged("It has too many related tables or summaries.")
        for place, table in enumerate(self.tables):
            if table.parent not in (None, *range(place)) or not 0 < len(table.keys) == len(table.parent_keys):
                raise damaged(f'The join of the related table "{table.label}" is impossible.')
        for summary in self.summaries:
            if not self._is_sound(summary):
                raise damaged(f'The summary "{summary.name}" is impossible.')
        if len({summary.name for summary in self.summaries}) < len(self.summaries):
            raise damaged("Two of its summaries have one name.")

    def path(self, place: int) -> list[int]:
        """Return the tables from the one that is joined to the source down to this one."""
        parent = self.tables[place].parent
        return [place] if parent is None else [*self.path(parent), place]

    def events_of(self, place: int) -> int | None:
        """Return the table of events whose rows this table describes, which may be itself."""
        return next((each for each in reversed(self.path(place)) if not self.tables[each].is_lookup), None)

    def event_path(self, place: int) -> list[int]:
        """Return the part of `path` that begins at the first table of events."""
        return [each for each in self.path(place) if self.events_of(each) is not None]

    def timed_tables(self, place: int) -> list[int]:
        """Return the tables whose times must all have passed before a row of this table of events counts."""
        path = self.event_path(place)
        return [each for each, table in enumerate(self.tables) if table.time and self.events_of(each) in path]

    @property
    def source_keys(self) -> list[str]:
        """Return the columns of the source that the summaries are joined by."""
        firsts = sorted({self.path(summary.table)[0] for summary in self.summaries})
        return list(dict.fromkeys(key for place in firsts for key in self.tables[place].parent_keys))

    @property
    def source_columns(self) -> list[str]:
        return [*self.source_keys, *filter(None, [self.as_of])]

    def with_summaries(self, summaries: list[Summary]) -> Related:
        return replace(self, summaries=summaries)

    def _is_sound(self, summary: Summary) -> bool:
        places = range(len(self.tables))
        if summary.table not in places or summary.column_table not in places:
            return False
        if (summary.column is None) == (summary.function in _OF_A_COLUMN):
            return False
        if self.events_of(summary.table) is None:
            return summary.function in _OF_ONE_ROW
        return (
            self.events_of(summary.table) == summary.table
            and summary.function not in ("value", "age")
            and (summary.column is None or self.events_of(summary.column_table) == summary.table)
            and (summary.second_date is not None or summary.function not in _OF_A_SECOND_DATE)
            and (summary.second_date is None or bool(self.timed_tables(summary.table)))
            and (summary.seconds is None or 0 < summary.seconds <= _MOST_SECONDS)
        )
