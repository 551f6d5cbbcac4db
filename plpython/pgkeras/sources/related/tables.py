"""A description's tables as they are today. Every name in the SQL comes from the catalogue, and none from the model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pgkeras import errors
from pgkeras.db import catalog, keys, names
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation, Table
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.sources.related.time_columns import require_time
from pgkeras.sources.related.times import Axis, Moment
from pgkeras.spec.related import Related

NATIVE_KEY_TYPES = (*catalog.NUMBER_TYPES, *catalog.TIME_TYPES, "uuid", "bytea", "bpchar", "bool")
"""Keys of these types are compared as they are, and all others as text."""
_TRAINED_WITH = "The model was trained with it."
_LARGEST_NUMBER = "1e150"
"""A sum of smaller numbers cannot overflow. NaN is larger still."""
_SMALLEST_NUMBER = "1e-150"
"""A smaller number counts as zero, so that no cast or mean underflows."""


class Key(NamedTuple):
    """The two sides of one equality in a join."""

    child: str
    parent: str
    collation: str
    """This is a clause that makes the values quick to sort, if they are text."""


class Events(NamedTuple):
    """The rows of a table of events, joined to all that dates and describes them."""

    clauses: str
    """These are the FROM and WHERE clauses."""
    keys: list[Key]
    """These keys join the first table of the path to the source, or to a lookup of the source."""
    axis: Axis
    time: str


class Tables:
    """The source has the alias `source`, and each related table a `t` and its place. Tables are looked up when used."""

    def __init__(self, session: Session, related: Related, source: Relation) -> None:
        self.session, self.related = session, related
        self._relations: dict[int | None, Relation] = {None: source}
        self._columns: dict[int | None, list[Column]] = {}

    def relation(self, place: int | None) -> Relation:
        if place not in self._relations:
            assert place is not None
            stored = self.related.tables[place]
            table = Table(stored.schema, stored.name)
            relation = names.find(self.session, table)
            if relation is None:
                hint = "If it was renamed or moved, create a view of it under the old name. Or train the model again."
                raise PgKerasError(errors.UNDEFINED_TABLE, f"related table {table} does not exist", _TRAINED_WITH, hint)
            self._relations[place] = relation
        return self._relations[place]

    def columns(self, place: int | None) -> list[Column]:
        if place not in self._columns:
            self._columns[place] = catalog.columns(self.session, self.relation(place))
        return self._columns[place]

    def column(self, place: int | None, name: str) -> Column:
        columns, relation = self.columns(place), self.relation(place)
        column = next((each for each in columns if each.name == name), None)
        if column is None:
            detail = "The model finds its related rows by it." if place is None else _TRAINED_WITH
            raise catalog.missing_column(columns, name, relation, detail)
        if not column.readable:
            message = f'permission denied for column "{name}" of table {relation}'
            raise PgKerasError(errors.INSUFFICIENT_PRIVILEGE, message, "The related features need it.")
        return column

    def sql(self, place: int | None, name: str) -> str:
        return f"{'source' if place is None else f't{place}'}.{self.column(place, name).sql}"

    def moment(self, place: int | None, name: str) -> Moment:
        return Moment(self.sql(place, name), require_time(self.column(place, name), self.relation(place)).base)

    def number(self, place: int, name: str) -> tuple[str, str]:
        """Return a column as a number, with NULL for NaN and infinity, and the type that it then has."""
        column, value = self.column(place, name), self.sql(place, name)
        if not is_number(column):
            message = f'column "{name}" of {self.relation(place)} has type {column.type_sql}, and must be a number'
            raise PgKerasError(errors.DATATYPE_MISMATCH, message)
        if column.base in catalog.INTEGER_TYPES:
            return f"{value}::{column.base}", column.base
        if column.base == "interval":
            value = f"date_part('epoch', {value})"
        sql_type = "numeric" if column.base in ("numeric", "money") else "float8"
        value = f"{value}::{sql_type}"
        cases = f"WHEN abs({value}) < {_SMALLEST_NUMBER} THEN 0 WHEN abs({value}) < {_LARGEST_NUMBER} THEN {value}"
        return f"CASE {cases} END", sql_type

    def keys(self, place: int) -> list[Key]:
        table, pairs = self.related.tables[place], []
        for key_name, parent in zip(table.keys, table.parent_keys):
            sides = self.column(place, key_name), self.column(table.parent, parent)
            bases = {each.base for each in sides}
            if all(each.type_class == "number" for each in sides) or (len(bases) == 1 and bases <= {*NATIVE_KEY_TYPES}):
                form = "{}"
            else:
                form = "lower({}::text)" if "citext" in bases else "{}::text"
            collation = ' COLLATE "C"' if form != "{}" or bases == {"bpchar"} else ""
            pairs.append(
                Key(form.format(self.sql(place, key_name)), form.format(self.sql(table.parent, parent)), collation)
            )
        return pairs

    def join(self, place: int, condition: str = "true") -> str:
        equalities = " AND ".join(f"{key.child} = {key.parent}" for key in self.keys(place))
        sort = "LEFT JOIN" if self.related.tables[place].is_lookup else "JOIN"
        return f"{sort} {self.relation(place).sql} t{place} ON {equalities} AND {condition}"

    def times(self, place: int) -> list[Moment]:
        return [self.moment(each, str(self.related.tables[each].time)) for each in self.related.timed_tables(place)]

    def events(self, place: int, lookups: Iterable[int] = (), second_date: str | None = None) -> Events:
        """Return a table's events.

        An event's time is the latest of its row's, its parents' and its `second_date`, none NULL.
        """
        related = self.related
        needed = {place, *lookups, *related.timed_tables(place)}
        first, *others = sorted({each for table in needed for each in related.event_path(table)})
        moments = [*self.times(place), *([self.moment(place, second_date)] if second_date else [])]
        axis = Axis.of(moments, related.zone)
        known = " AND ".join(moment.is_known for moment in moments) or "true"
        clauses = f"FROM {self.relation(first).sql} t{first} {' '.join(map(self.join, others))} WHERE {known}"
        time = f"greatest({', '.join(map(axis.event, moments))})" if moments else "timestamp '-infinity'"
        return Events(clauses, self.keys(first), axis, time)

    def require_unique_lookups(self) -> None:
        """Refuse a lookup that has gained a second row for a key.

        It would repeat the rows that it is joined to.
        """
        for place in sorted(filter(lambda each: each is not None, self._relations), key=str):
            assert place is not None
            table = self.related.tables[place]
            if table.is_lookup and not keys.are_unique(self.session, self.relation(place), table.keys):
                raise repeated_key(self.relation(place), table.keys)


def is_number(column: Column) -> bool:
    return column.type_class == "number" or (column.base in ("money", "interval") and not column.is_array)


def repeated_key(table: object, columns: Sequence[str]) -> PgKerasError:
    message = f"the related table {table} has several rows for one value of {', '.join(map(names.shown, columns))}"
    return PgKerasError(errors.DATA_EXCEPTION, message, "It had one row for each when the model was trained.")
