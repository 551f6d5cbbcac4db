"""The rows to learn from, held still while they are read more than once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pgkeras.db import snapshots
from pgkeras.db.catalog import Column
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation
from pgkeras.db.session import Session


@dataclass(frozen=True)
class Source:
    relation: Relation
    """This is the relation that the user named."""
    steady: Relation
    """This relation gives the same rows on every scan."""
    target: Column
    features: Sequence[Column] = ()
    """These columns may become features. They are known only while the target is chosen."""
    has_exact_target: bool = False
    """This says whether the argument `encoding` asks for the target's labels just as they are written."""
    labelled_steps: str | None = None
    """The target has a label for each step of the column of this name."""

    @property
    def is_autoencoder(self) -> bool:
        """Return whether the target is also the input, as in an autoencoder."""
        return self.target in self.features

    @property
    def labelled(self) -> str:
        """Return the FROM and WHERE clauses of the rows that have a target."""
        return f"FROM {self.steady.sql} WHERE {self.target.value_sql} IS NOT NULL"


@contextmanager
def steady_source(
    session: Session, relation: Relation, target: Column, columns: Sequence[Column], of_tables_too: bool = True
) -> Iterator[Source]:
    """Yield a source whose rows are read once into a copy, unless they cannot change.

    A view, or a foreign or external table, may differ from scan to scan. So may a table, where each statement has a
    new snapshot.
    """
    may_differ = relation.relkind == "v" or dialect(session).reads_outside(session, relation)
    if relation.is_steady or not (may_differ or (of_tables_too and _others_can_change(session, relation))):
        yield Source(relation, relation, target)
        return
    readable = [each.sql for each in dict.fromkeys([target, *columns]) if each is target or each.readable]
    from pgkeras.db.scratch import scratch_copy  # Every kind imports this module, also to predict one row.

    with scratch_copy(session, relation, readable) as copy:
        yield Source(relation, copy, target)


def _others_can_change(session: Session, table: Relation) -> bool:
    is_temporary = table.schema.startswith("pg_temp_")
    return not is_temporary and not snapshots.is_fixed(session)
