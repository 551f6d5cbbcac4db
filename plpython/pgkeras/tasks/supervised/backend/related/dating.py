"""Finding out, from a sample of a table's events, from when each of their columns was known."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pgkeras.db.catalog import Column
from pgkeras.sources.related.known import Known
from pgkeras.sources.related.times import DAY, is_overwritten
from pgkeras.spec.related import Related
from pgkeras.tasks.supervised.backend.related import leaks
from pgkeras.tasks.supervised.backend.related.leaks import Times
from pgkeras.tasks.supervised.backend.related.survey import Placed, Survey

_MINUTE = 60


def margin_after(columns: Sequence[Column]) -> int:
    """Return how many seconds after these columns a time is surely later. One INSERT may read the clock twice."""
    return DAY if all(column.base == "date" for column in columns) else _MINUTE


class Dating:
    """The times from which the `columns` of the table of events `place`, and of its lookups, were known."""

    def __init__(
        self, survey: Survey, related: Related, known: Sequence[Known], place: int, columns: Sequence[Placed]
    ) -> None:
        self._related, self._known, self._place = related, known, place
        tables = [each for each in range(len(known)) if related.events_of(each) == place]
        self._lookups = [each for each in tables[1:] if not (related.tables[each].time or known[each].request.static)]
        dates = [(table, each) for table in (place, *self._lookups) for each in known[table].dates]
        keys = [key for table in self._lookups for key in self._join_keys(table)]
        fetched = [*dict.fromkeys([*dates, *keys, *columns])]
        starts, *values = survey.stored_values(place, fetched)
        self._values = dict(zip(fetched, values))
        self._starts = survey.seconds(starts)
        times = [known[each].pick(str(related.tables[each].time)) for each in related.timed_tables(place)]
        self._margin = margin_after(times)
        self._times = {
            (table, column): found
            for table, column in dict.fromkeys([*dates, *columns])
            if table in (place, *self._lookups)
            and column.name != related.tables[table].time
            and (found := survey.times_in(column, self._values[table, column]))
        }
        self._later = {date: self._only_later(found) for date, found in self._times.items()}
        self._late_lookups = [each for each in self._lookups if self._comes_later(each)]

    def second_dates(self, column: Placed, dates: Sequence[Column]) -> list[Column]:
        """Return those of the events' own `dates` with which a column is written."""
        shown = [each for each in dates if leaks.is_written_with(self._values[column], self._values[self._place, each])]
        name = column[1].name
        return shown or [
            each for each in dates if leaks.may_be_decided_at(name, self._later.get((self._place, each), []))
        ]

    def is_lost(self, column: Placed) -> bool:
        """Return whether a column is written later, at a time that no second date of the event gives."""
        table, values = column[0], self._values[column]
        if any(self._later.get(column, [])):  # It is a date in a text or a number.
            return True
        for lookup in self._late_lookups:
            joined = self._related.tables[lookup]
            if lookup in self._related.path(table) or (table == joined.parent and column[1].name in joined.parent_keys):
                return True
        return any(
            leaks.has_later_values(values, later) or leaks.may_be_decided_at(column[1].name, later)
            for later in self._unusable_dates()
        ) or (table in self._lookups and self._changes_in_lookup(column))

    def _unusable_dates(self) -> Iterator[Times]:
        """Yield the times at which something happened to an event, but from which no summary can count."""
        for (table, date), later in self._later.items():
            if table in self._late_lookups or (
                table == self._place and (date.type_class != "time" or is_overwritten(date))
            ):
                yield later

    def _changes_in_lookup(self, column: Placed) -> bool:
        """Return whether a lookup's column changes. Each row counts once, however many events refer to it."""
        table = column[0]
        keys = zip(*(self._values[key] for key in self._join_keys(table)))
        rows = {key: number for number, key in enumerate(keys) if None not in key}.values()
        values = [self._values[column][number] for number in rows]
        return any(
            leaks.is_written_with(values, [times[number] for number in rows])
            for date, times in self._times.items()
            if date[0] == table and any(self._later[date])
        )

    def _comes_later(self, lookup: int) -> bool:
        dates = [times for (table, date), times in self._times.items() if table == lookup and not is_overwritten(date)]
        firsts, keys = leaks.earliest(dates), self._values[self._join_keys(lookup)[0]]
        return leaks.come_later(firsts, self._only_later(firsts), len(keys) - keys.count(None))

    def _only_later(self, times: Times) -> Times:
        return leaks.only_later(times, self._starts, self._margin)

    def _join_keys(self, lookup: int) -> list[Placed]:
        return [(lookup, self._known[lookup].pick(name)) for name in self._related.tables[lookup].keys]
