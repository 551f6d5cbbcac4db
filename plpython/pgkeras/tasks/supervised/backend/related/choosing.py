"""Choosing the summaries and their windows by rule. No rule looks at the target."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pgkeras import errors
from pgkeras.columns.backend.kinds import is_named_like_a_key
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.engine.survey.scans import Census
from pgkeras.errors import PgKerasError
from pgkeras.sources.related.known import Known
from pgkeras.sources.related.tables import is_number
from pgkeras.sources.related.times import DAY, is_overwritten
from pgkeras.spec.related import Function, Related, Summary
from pgkeras.tasks.supervised.backend.related import leaks
from pgkeras.tasks.supervised.backend.related.dating import Dating, margin_after
from pgkeras.tasks.supervised.backend.related.survey import Survey

Ranked = tuple[int, Summary]
"""This pairs a summary with its rank. If there are too many summaries, those of the lowest ranks are kept."""
Windows = Mapping[int, int]
"""This maps a window's seconds to what it adds to a rank: 0 for the main window, and more for an emptier one."""

_WINDOWS = (3600, 6 * 3600, *(days * DAY for days in (1, 7, 30, 90, 365, 1095)))
_MAIN_FILLED_SHARE = 0.75
"""The main window is the shortest in which this share of the examples with any event have one."""
_FAIR_FILLED_SHARE = 0.25
_FEW_NAMES = 20
_MOST_WORDS_IN_NAME = 4
_LEAST_FILLED_SHARE = 0.05
"""A window is too short unless this share of the examples with any event have one in it."""
_LEAST_OLDER_SHARE = 0.1
"""A window is too long unless this share of them have an event before it."""
_COMMON_SHARE = 0.1
_RARE_SHARE = 0.01
_LEAST_ROWS_FOR_VALUE = 5
_MOST_SECOND_DATES = 3


class Chooser:
    def __init__(self, survey: Survey, related: Related, known: Sequence[Known], target: str | None) -> None:
        self._survey, self._related, self._known, self._target = survey, related, known, target
        self.overwritten: list[str] = []
        """This lists the columns that were left out, since their old values are lost."""

    def summaries(self, most: int) -> list[Summary]:
        """Return at most `most` summaries, still without names. Within a rank the columns take turns."""
        ordered = []
        turns: Counter[object] = Counter()
        for place in range(len(self._related.tables)):
            events = self._related.events_of(place)
            if events not in (None, place):  # Its columns are summarised with the events that refer to it.
                continue
            for rank, each in self._of_lookup(place) if events is None else self._of_events(place):
                column = rank, place, each.column_table, each.column
                turns[column] += 1
                ordered.append(((rank, turns[column] if rank else 0), each))
        kept = [summary for _, summary in sorted(ordered, key=lambda pair: pair[0])[:most]]
        return sorted(kept, key=lambda each: (each.table, each.column_table, each.column or ""))

    def _of_lookup(self, place: int) -> Iterator[Ranked]:
        table, known = self._related.tables[place], self._known[place]
        if self._related.as_of and not (table.time or known.request.static):
            self._require_row_for_each(place)
        if table.time or not known.primary_key or any({*key.columns} == {*table.keys} for key in known.foreign_keys):
            yield 0, Summary("", place, "count")
        columns = [each for each in self._descriptive_columns(place) if each.name != self._target]
        dates, plain = self._lasting_dates(place, columns), [each for each in columns if each.type_class != "time"]
        ages = [Summary("", place, "age", each.name, place) for each in dates]
        stored = [Summary("", place, "value", name, place) for name in (*table.keys, *(each.name for each in columns))]
        as_of, found = self._survey.dated_values([*stored, *ages])
        keys, values = zip(*found[: len(table.keys)]), dict(zip(columns, found[len(table.keys) :]))
        for column, age, days in zip(dates, ages, found[len(stored) :]):
            if leaks.often_lies_ahead(days, values[column]):
                self.overwritten.append(f"{table.label}.{column.name}")
            else:
                yield 0, age
        rows = {str(key): number for number, key in enumerate(keys) if None not in key}.values()
        once = {column: [each[number] for number in rows] for column, each in values.items()}
        times = {each: read for each in columns if (read := self._survey.times_in(each, values[each]))}
        ahead = [each for each in plain if any(leaks.only_later(times.get(each, []), as_of, 0))]
        times = {column: [each[number] for number in rows] for column, each in times.items()}
        filled = [*(once[each] for each in dates), *(times[each] for each in ahead)]
        lasting = [each for each in times if not is_overwritten(each)]
        created = leaks.earliest([times[each] for each in lasting])
        updates = [leaks.only_later(times[each], created, margin_after(lasting)) for each in times.keys() - lasting]
        for column in plain:
            if (
                column in ahead
                or any(leaks.is_written_with(once[column], each) for each in filled)
                or any(leaks.has_later_values(once[column], each) for each in updates)
            ):
                self.overwritten.append(f"{table.label}.{column.name}")
            elif not (column.has_names and not column.is_array and _are_names(once[column])):
                yield 0, Summary("", place, "value", column.name, place)

    def _require_row_for_each(self, place: int) -> None:
        """Require a row for nearly every key. Otherwise having one is an event, which needs a time."""
        if self._survey.share_without_row(place) <= _RARE_SHARE:
            return
        known = self._known[place]
        dated = f"name it: {known.request.long_form(time=known.dates[0].name)}" if known.dates else "add it in a view"
        raise PgKerasError(
            errors.INVALID_PARAMETER,
            f"the related table {known.relation} has a row for only some keys, and no time",
            "A row of the source would see a related row that was added after its as_of.",
            f"If a date tells when a row was added, {dated}. "
            f"If every row has always been there, say so: {known.request.long_form(static=True)}.",
        )

    def _of_events(self, place: int) -> Iterator[Ranked]:
        related = self._related
        yield 0, Summary("", place, "count")
        if related.timed_tables(place):
            functions: list[Function] = ["since_last", "since_first", "count", "times"]
            recency, history, counts, times = self._survey.values([Summary("", place, each) for each in functions])
            windows = _windows(recency, history)
            # Order lines add nothing to the times of their orders.
            is_dated = any(related.events_of(each) == place for each in related.timed_tables(place))
            yield from ((0, Summary("", place, "count", seconds=seconds)) for seconds in windows)
            if is_dated:
                yield from ((0, Summary("", place, each)) for each in ("since_last", "since_first", "between"))
                if sum(map(lambda count, distinct: count != distinct, counts, times)) > _RARE_SHARE * len(counts):
                    yield from ((2, Summary("", place, "times", seconds=seconds)) for seconds in [None, *windows])
            others = [each for each in self._descriptive_columns(place) if each.name != related.tables[place].time]
            dates = self._lasting_dates(place, others)
            for column in dates[:_MOST_SECOND_DATES]:
                yield from _of_second_date(Summary("", place, "count", second_date=column.name), windows)
            yield from self._of_columns(place, windows, is_dated, dates)
        else:
            yield from self._of_columns(place, {}, False, [])

    def _of_columns(self, place: int, windows: Windows, has_last: bool, dates: Sequence[Column]) -> Iterator[Ranked]:
        """Propose the summaries of a table's columns.

        One that is written with a second date counts from that date on.
        """
        related = self._related
        columns = [
            (table, column)
            for table in range(len(related.tables))
            if related.events_of(table) == place
            for column in self._descriptive_columns(table)
            if is_number(column) or column.type_class == "category" or (column.base == "uuid" and not column.is_array)
        ]
        is_timed = bool(related.timed_tables(place))
        dating = Dating(self._survey, related, self._known, place, columns) if is_timed and columns else None
        for (table, column), census in zip(columns, self._survey.censuses(place, columns)):
            later = dating.second_dates((table, column), dates) if dating else []
            if len(later) > 1 or (dating and dating.is_lost((table, column))):
                self.overwritten.append(f"{related.tables[table].label}.{column.name}")
                continue
            about = Summary("", place, "count", column.name, table, second_date=later[0].name if later else None)
            is_quantity = is_number(column) and not self._is_id(table, column)
            if is_quantity and census.distinct > 1:
                yield from _of_number(about, windows, has_last)
            yield from _of_values(about, column, census, windows, is_quantity, has_last)

    def _lasting_dates(self, place: int, columns: Sequence[Column]) -> list[Column]:
        dates = [each for each in columns if each.type_class == "time"]
        self.overwritten += [
            f"{self._related.tables[place].label}.{each.name}" for each in dates if is_overwritten(each)
        ]
        return [each for each in dates if not is_overwritten(each)]

    def _descriptive_columns(self, place: int) -> list[Column]:
        """Return the columns worth summarising.

        The keys of a join, and a primary key of one column, only name a row.
        """
        known = self._known[place]
        naming = {*self._related.tables[place].keys, *(known.primary_key if len(known.primary_key) == 1 else ())}
        return [column for column in known.offered if column.name not in naming]

    def _is_id(self, place: int, column: Column) -> bool:
        joining = [name for table in self._related.tables if table.parent == place for name in table.parent_keys]
        referring = [name for key in self._known[place].foreign_keys for name in key.columns]
        return column.name in (*joining, *referring) or is_named_like_a_key(column.name)


def _windows(recency: Sequence[float | None], history: Sequence[float | None]) -> dict[int, int]:
    """Return windows that are neither nearly always empty, nor nearly always the whole history."""
    lasts, firsts = ([days * DAY for days in each if days is not None] for each in (recency, history))
    filled = {seconds: sum(age <= seconds for age in lasts) / max(1, len(lasts)) for seconds in _WINDOWS}
    fitting = [
        seconds
        for seconds in _WINDOWS
        if filled[seconds] > _LEAST_FILLED_SHARE
        and sum(age > seconds for age in firsts) > _LEAST_OLDER_SHARE * len(firsts)
    ]
    main = next((seconds for seconds in fitting if filled[seconds] >= _MAIN_FILLED_SHARE), max(fitting, default=0))
    return {seconds: 0 if seconds == main else 1 if filled[seconds] >= _FAIR_FILLED_SHARE else 2 for seconds in fitting}


def _spans(windows: Windows, rank: int) -> Iterator[tuple[int, int | None]]:
    yield rank, None
    yield from ((rank + handicap, seconds) for seconds, handicap in windows.items())


def _are_names(values: Sequence[str | None]) -> bool:
    """Return whether short texts differ for most entities, so that a model would memorise the entities through them."""
    texts = [text for text in values if text is not None]
    distinct = set(texts)
    is_short = sum(len(text.split()) for text in distinct) <= _MOST_WORDS_IN_NAME * len(distinct)
    return is_short and len(distinct) > max(_FEW_NAMES, len(texts) / 2)


def _of_second_date(about: Summary, windows: Windows) -> Iterator[Ranked]:
    yield from ((1, replace(about, function=each)) for each in ("pending", "delay", "since_last"))
    for rank, seconds in _spans(windows, 2):
        yield rank, replace(about, seconds=seconds)
        if seconds:
            yield rank, replace(about, function="delay", seconds=seconds)


def _of_number(about: Summary, windows: Windows, has_last: bool) -> Iterator[Ranked]:
    if has_last:
        yield 1, replace(about, function="last")
    yield from ((rank, replace(about, function="mean", seconds=seconds)) for rank, seconds in _spans(windows, 1))
    yield from ((rank, replace(about, function="sum", seconds=seconds)) for rank, seconds in _spans(windows, 2))
    yield from ((3, replace(about, function=each)) for each in ("min", "max"))


def _of_values(
    about: Summary, column: Column, census: Census, windows: Windows, is_quantity: bool, has_last: bool
) -> Iterator[Ranked]:
    """Yield the shares of a column's common values, among which NULL counts. A whole number may be a code."""
    total = max(1, census.total)
    common = [value for value, rows in census.counts.items() if rows >= max(_LEAST_ROWS_FOR_VALUE, _RARE_SHARE * total)]
    if census.distinct + bool(census.nulls) <= 2:  # The share of one value gives that of the other.
        common = [value for value in common if value != next(iter(census.counts))]
    # The last of very many values, such as the id of a race or a session, would mostly tell the date.
    has_few_values = sum(census.counts.values()) - census.counts.get(None, 0) > (total - census.nulls) / 2
    if has_last and not is_quantity and census.distinct > 1 and has_few_values:
        yield 1, replace(about, function="last_label")
    for value in common:
        is_common = census.counts[value] >= _COMMON_SHARE * total or census.distinct <= 1 / _COMMON_SHARE
        rank = 1 if is_common else 3
        if is_quantity and value is not None:
            if column.base not in catalog.INTEGER_TYPES or not is_common or census.distinct <= 2:
                continue
            rank = 3
        spans = _spans(windows, rank)
        yield from ((each, replace(about, function="share", value=value, seconds=seconds)) for each, seconds in spans)
