"""A listed table, as the catalogue describes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pgkeras.db import catalog, keys, names
from pgkeras.db.catalog import Column
from pgkeras.db.keys import ForeignKey
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.sources.related.request import Request


@dataclass(frozen=True)
class Known:
    """A table, with what the user and the catalogue say of it."""

    request: Request
    relation: Relation
    columns: list[Column]
    foreign_keys: list[ForeignKey]

    @classmethod
    def of(cls, session: Session, request: Request, relation: Relation) -> Known:
        return cls(request, relation, catalog.columns(session, relation), keys.foreign_keys(session, relation))

    def pick(self, name: str) -> Column:
        return catalog.pick(self.columns, name, self.relation)

    def has(self, wanted: Sequence[str]) -> bool:
        present = {column.name for column in self.columns}
        return all(name in present or (names.split_name(name) or (None, ""))[1] in present for name in wanted)

    @property
    def primary_key(self) -> set[str]:
        return {column.name for column in self.columns if column.in_primary_key}

    @property
    def offered(self) -> list[Column]:
        """Return the columns that the caller can read, and has not excluded."""
        excluded = [self.pick(name) for name in self.request.exclude]
        return [column for column in self.columns if column.readable and column not in excluded]

    @property
    def dates(self) -> list[Column]:
        return [column for column in self.offered if column.type_class == "time"]
