"""Working out how the related tables join the source and each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pgkeras import errors, limits
from pgkeras.db import keys, names
from pgkeras.db.keys import ForeignKey
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.db.times import session_zone
from pgkeras.errors import PgKerasError
from pgkeras.sources.related import origin
from pgkeras.sources.related.known import Known
from pgkeras.sources.related.request import Request
from pgkeras.sources.related.time_columns import only_time, require_time
from pgkeras.spec.related import Related, RelatedTable

_ID = "id"


class _Link(NamedTuple):
    parent: int | None
    keys: tuple[str, ...]
    parent_keys: tuple[str, ...]
    is_referenced: bool = False
    """This says whether the parent's rows refer to this table's, which therefore existed before them."""


class Joins:
    """The tables form a tree under the source. A lookup stands under every table of events that refers to it."""

    def __init__(
        self, session: Session, source: Relation, requests: Sequence[Request], events: Request | None = None
    ) -> None:
        """Work out the joins. The table `events` counts as a table of events even if it has one row for each key."""
        self._session, self._events = session, events
        self._source = Known.of(session, Request("", ""), source)
        made_from = origin.origin_of(session, source)
        entities = made_from and names.find(session, origin.entities_of(made_from))
        self._entity_name = made_from.entities if made_from else source.name
        self._listed = [
            Known.of(session, each, names.existing(session, each.table, "related table")) for each in requests
        ]
        self._entity_key = Known.of(session, Request("", ""), entities).primary_key if entities else set()
        self._entities = {source.oid, *([entities.oid] if entities else self._entities_by_id())}
        self.tables: list[RelatedTable] = []
        self.known: list[Known] = []
        """This has an item for each of `tables`."""

    def described(self, as_of: str | None) -> Related:
        """Return the description, still without summaries."""
        self._related = Related(self.tables, [], as_of, session_zone(self._session))
        self._join_listed_tables()
        self._repeat_lookups()
        if len(self.tables) > limits.MAX_RELATED_TABLES:
            message = f"{len(self.tables)} joins are above the limit of {limits.MAX_RELATED_TABLES}"
            raise PgKerasError(errors.LIMIT_EXCEEDED, message)
        for place, table in enumerate(self.tables):
            if not (table.is_lookup or self._related.timed_tables(place) or self._is_static(place)):
                raise self._timeless(place)
        return self._related

    def _join_listed_tables(self) -> None:
        """Join the nearest tables first. One with no date waits for a table of events that can lend it a time."""
        waiting = list(self._listed)
        while waiting:
            linked = [(table, links) for table in waiting if (links := self._links(table))]
            if not linked:
                raise self._unjoined(waiting[0])
            table, links = next((each for each in linked if each[0].dates or each[0].request.static), linked[0])
            if len(links) > 1:
                raise self._ambiguous_keys(table, links)
            self._add(table, links[0])
            waiting.remove(table)

    def _repeat_lookups(self) -> None:
        for place, table in enumerate(list(self.tables)):
            known = self.known[place]
            if not table.is_lookup or self._related.events_of(place) is None or known.request.via:
                continue
            for other in range(len(self.tables)):
                if other != table.parent and not self.tables[other].is_lookup:
                    links = [each for each in self._links_to(known, other) if each.keys == tuple(table.keys)]
                    if len(links) == 1:
                        self._add(known, links[0])

    def _links(self, table: Known) -> list[_Link]:
        """Return the joins to the nearest parent that has any."""
        parents: list[int | None] = [None, *range(len(self.tables))]
        if via := table.request.via:
            if not any(via in (each.request.given, each.request.label) for each in self._listed if each != table):
                message = f'"via" of {table.relation} names "{errors.excerpt(via)}", which is not another related table'
                raise PgKerasError(errors.INVALID_PARAMETER, message)
            parents = [
                place for place, each in enumerate(self.known) if via in (each.request.given, each.request.label)
            ]
        found = [links for parent in parents if (links := self._links_to(table, parent))]
        lenders = [each for each in found if self._is_timed(each[0].parent) and not each[0].is_referenced]
        borrows_time = not (table.dates or table.request.static or table.request.on)
        return next(iter((borrows_time and lenders) or found), [])

    def _links_to(self, table: Known, place: int | None) -> list[_Link]:
        links = list(dict.fromkeys(self._declared_links(table, place)))
        links = links or (self._links_by_name(table) if place is None else [])
        on = table.request.on
        if not on:
            return links
        child, parent = tuple(table.pick(each).name for each in on), self._parent(place)
        names_one_side = [*on] == [*on.values()]
        if names_one_side and (declared := [link for link in links if link.keys == child]):
            return declared
        others = [*on.values()]
        if len(child) == 1 and (others == [_ID] or (names_one_side and not parent.has(others))):
            # Any table may have an id, so a key such as order_id goes to the table that it is named after.
            is_named = _is_named_after(child[0], parent.relation.name if place is not None else self._entity_name)
            names_another = any(_is_named_after(child[0], each.relation.name) for each in self._listed if each != table)
            if not (is_named or table.request.via) and (names_another or others != [_ID]):
                return []
            others = [_ID] if is_named else others
        if not parent.has(others):
            return []
        link = _Link(place, child, tuple(parent.pick(each).name for each in others))
        return [link._replace(is_referenced=link._replace(is_referenced=True) in links)]

    def _declared_links(self, table: Known, place: int | None) -> Iterator[_Link]:
        parent = self._parent(place)
        for key in table.foreign_keys:
            if key.target == parent.relation.oid and table.relation.oid != key.target:
                yield _Link(place, key.columns, key.target_columns)
        for key in parent.foreign_keys:
            if key.target == table.relation.oid:
                yield _Link(place, key.target_columns, key.columns, is_referenced=True)
            elif place is None:  # The source and the table refer to the same entities.
                yield from (
                    _Link(None, child.columns, key.columns) for child in table.foreign_keys if child[1:] == key[1:]
                )

    def _links_by_name(self, table: Known) -> list[_Link]:
        """Match a source's columns by the names of the table's keys.

        A source such as a view has no foreign keys.
        """
        source, primary_key = self._source, tuple(sorted(table.primary_key))
        if table.relation.oid in self._entities and table.relation != source.relation and source.has(primary_key):
            return [_Link(None, primary_key, primary_key, is_referenced=True)] if primary_key else []
        links = [
            _Link(None, key.columns, key.target_columns)
            for key in table.foreign_keys
            if key.target in self._entities and source.has(key.target_columns)
        ]
        if links:
            return links
        for key in table.foreign_keys:
            if key.target not in {each.relation.oid for each in self.known if not self._is_lookup(each)}:
                shared = self._shared_names(key.columns, key.target_columns)
                links += [_Link(None, key.columns, shared)] if shared else []
        if links or not primary_key:
            return links
        referring = [key for each in self._listed for key in each.foreign_keys if key.target == table.relation.oid]
        for key in referring or [ForeignKey((), 0, primary_key)]:
            shared = self._shared_names(key.columns, key.target_columns)
            links += [_Link(None, key.target_columns, shared, is_referenced=True)] if shared else []
        return list(dict.fromkeys(links))[:1]

    def _shared_names(self, referring: tuple[str, ...], referred: tuple[str, ...]) -> tuple[str, ...] | None:
        """Return the source's columns that are named like either side of a foreign key. Any table may have an id."""
        for columns in referring, referred:
            if columns and self._source.has(columns) and [each.lower() for each in columns] != [_ID]:
                return tuple(self._source.pick(each).name for each in columns)
        return None

    def _entities_by_id(self) -> set[int]:
        """Return the table that a repeating `id` of the source names, if the dated tables refer to only one."""
        source, listed = self._source, self._listed
        targets = {key.target for each in listed if each.dates for key in each.foreign_keys}
        targets -= {each.relation.oid for each in listed if each.foreign_keys}
        if len(targets) != 1 or not source.has([_ID]) or keys.are_unique(self._session, source.relation, [_ID]):
            return set()
        return targets

    def _add(self, table: Known, link: _Link) -> None:
        parent, request = self._parent(link.parent), table.request
        if request.on and link not in self._declared_links(table, link.parent):
            self._require_whole_key(table, link)
        is_under_events = link.parent is not None and self._related.events_of(link.parent) is not None
        is_lookup = request != self._events and (link.is_referenced or self._has_one_row_each(table, link))
        if is_under_events and not link.is_referenced:
            # A row that belongs to one event may have come after it, so it is an event too.
            belongs_to_one = keys.are_unique(self._session, parent.relation, link.parent_keys)
            is_lookup = is_lookup and not belongs_to_one
            if not is_lookup and not (belongs_to_one and not self._is_lookup(parent)):
                raise self._many_to_many(table, parent, link)
        if request.time is not None:
            time: str | None = require_time(table.pick(request.time), table.relation).name
        elif request.static or (is_lookup and (link.is_referenced or is_under_events)):
            time = None
        else:
            time = only_time(self._session, table, link.keys, is_lookup)
        schema = "pg_temp" if table.relation.schema.startswith("pg_temp_") else table.relation.schema
        self.known.append(table)
        self.tables.append(
            RelatedTable(
                request.label,
                schema,
                table.relation.name,
                link.parent,
                [*link.keys],
                [*link.parent_keys],
                is_lookup,
                time,
            )
        )

    def _keys_of(self, place: int | None) -> list[list[str]]:
        """Return the declared keys that a parent has, without their dates."""
        parent = self._parent(place)
        declared = [self._entity_key if place is None else set(), parent.primary_key]
        declared += [{*key.columns} for key in parent.foreign_keys]
        return [
            [each.name for each in parent.columns if each.name in key and each.type_class != "time"]
            for key in declared
            if parent.has([*key])
        ]

    def _require_whole_key(self, table: Known, link: _Link) -> None:
        """Refuse a join by a part of a key that the table has whole, which would mix the rows of many entities."""
        offered = {each.name for each in table.offered} - {*link.keys}
        for key in self._keys_of(link.parent):
            rest = [name for name in key if name not in link.parent_keys]
            if rest and {*link.parent_keys} < {*key} and {*rest} <= offered:
                pairs = {**dict(zip(link.keys, link.parent_keys)), **dict(zip(rest, rest))}
                request, parent = table.request, self._parent(link.parent).relation
                whole = request.long_form(on=[*pairs] if [*pairs] == [*pairs.values()] else pairs)
                raise PgKerasError(
                    errors.INVALID_PARAMETER,
                    f'"on" of the related table {table.relation} names only a part of the key of {parent}',
                    f"The key is ({', '.join(map(names.shown, key))}), so each row would get the rows of others too.",
                    f"Name the whole key: {whole}. "
                    f"If you mean the part, exclude the rest: {request.long_form(exclude=[*request.exclude, *rest])}.",
                )

    def _has_one_row_each(self, table: Known, link: _Link) -> bool:
        """Return whether the table has one row for each key.

        The rows decide only where no constraint does, as in a view.
        """
        if table.primary_key or any({*key.columns} == {*link.keys} for key in table.foreign_keys):
            return keys.are_declared_unique(self._session, table.relation, link.keys)
        return keys.are_unique(self._session, table.relation, link.keys)

    def _parent(self, place: int | None) -> Known:
        return self._source if place is None else self.known[place]

    def _is_lookup(self, table: Known) -> bool:
        return self.tables[self.known.index(table)].is_lookup

    def _is_timed(self, place: int | None) -> bool:
        return place is not None and not self.tables[place].is_lookup and bool(self._related.timed_tables(place))

    def _is_static(self, place: int) -> bool:
        return self.known[place].request.static

    def _unjoined(self, table: Known) -> PgKerasError:
        request, source = table.request, self._source
        if request.on:
            parents = [each for each in self.known if request.via in (each.request.given, each.request.label)]
            for name in request.on.values():
                next(iter(parents), source).pick(name)
        shared = [each.name for each in table.columns if source.has([each.name]) and each.type_class != "time"]
        referring = [each.name for each in table.columns if _is_named_after(each.name, self._entity_name)]
        likely = [*referring, *sorted(shared, key=lambda name: name == _ID)]
        on: object = likely[0] if likely else {"its_column": "source_column"}
        if len(whole := self._shared_key(table, [] if referring else likely)) > 1:
            on = whole
        elif table.foreign_keys and not referring and source.has(table.foreign_keys[0].target_columns):
            on = dict(zip(table.foreign_keys[0].columns, table.foreign_keys[0].target_columns))
        time = request.time or (table.dates[0].name if table.dates else None)
        return PgKerasError(
            errors.INVALID_PARAMETER,
            f"no foreign key joins the related table {table.relation} to {source.relation}",
            "Views have no foreign keys, and nor do most tables on Greenplum.",
            f"Name the key: {request.long_form(on=on, time=time)}.",
        )

    def _shared_key(self, table: Known, shared: Sequence[str]) -> list[str]:
        """Return a key of the source that the table has too. With none declared, it is made of the first `shared`."""
        source = self._source
        declared = [key for key in self._keys_of(None) if key and table.has(key)]
        if declared:
            return declared[0]
        dates = [each.name for each in source.dates]
        starts = ([source.pick(name).name for name in shared[:count]] for count in range(1, len(shared) + 1))
        return next((key for key in starts if keys.are_unique(self._session, source.relation, [*key, *dates])), [])

    def _ambiguous_keys(self, table: Known, links: Sequence[_Link]) -> PgKerasError:
        pairs = [dict(zip(link.keys, link.parent_keys)) for link in links]
        listed = "; ".join(", ".join(f"{child} = {other}" for child, other in each.items()) for each in pairs)
        return PgKerasError(
            errors.INVALID_PARAMETER,
            f"several keys join the related table {table.relation} to {self._parent(links[0].parent).relation}",
            f"They are: {listed}.",
            f"Choose one: {table.request.long_form(on=pairs[0])}.",
        )

    def _many_to_many(self, table: Known, parent: Known, link: _Link) -> PgKerasError:
        return PgKerasError(
            errors.INVALID_PARAMETER,
            f"the related table {table.relation} cannot be joined to {parent.relation}",
            f"By {', '.join(link.keys)}, each of its rows would count for several events.",
            "Summarise it in a view that has one row for each key, or join it to the source.",
        )

    def _timeless(self, place: int) -> PgKerasError:
        table = self.known[place]
        hint = f"If its rows never change, say so: {table.request.long_form(static=True)}."
        for other, lookup in enumerate(self.known):
            if other != place and self._related.events_of(other) == place and lookup.dates:
                lent = lookup.request.long_form(time=lookup.dates[0].name)
                hint = f"To date its rows by those of {lookup.relation}, write {lent}. {hint}"
        return PgKerasError(
            errors.INVALID_PARAMETER,
            f"the related table {table.relation} has several rows for a key, and no date column",
            "Without a time, a row of the source would see events that came after it.",
            hint,
        )


def _is_named_after(column: str, table: str) -> bool:
    """Return whether the column is named after the table, as order_id and orderId are after orders."""
    stem = column.lower().removesuffix(_ID).rstrip("_")
    return stem != column.lower() and table.lower() in (stem, f"{stem}s", f"{stem}es", f"{stem[:-1]}ies")
