"""Temporary tables and views, which last for one block. After an error, the rollback removes them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from pgkeras.db import subtransactions, tables
from pgkeras.db.names import Relation, Table, find
from pgkeras.db.session import Session


def scratch_name() -> Table:
    return Table("pg_temp", f"pgkeras_{os.urandom(6).hex()}")


@contextmanager
def scratch_table(session: Session, columns: tables.Columns, placement: str | None = None) -> Iterator[Relation]:
    table = scratch_name()
    tables.create(session, table, columns, placement)
    relation = find(session, table)
    assert relation is not None
    yield relation
    drop_scratch(session, table)


@contextmanager
def scratch_view(session: Session, query: str) -> Iterator[Relation]:
    view = scratch_name()
    session.run(f"CREATE VIEW {view.sql} AS {query}")
    relation = find(session, view)
    assert relation is not None
    yield relation
    session.run(f"DROP VIEW {view.sql}")


def rolled_back(session: Session) -> AbstractContextManager[None]:
    """Undo all that the block writes, which frees its tables' disk space at once.

    A dropped table keeps its files until the commit. So does a truncated one, as plpy gives each statement its own
    subtransaction.
    """
    return subtransactions.subtransaction(session._plpy, keep=False)


def drop_scratch(session: Session, table: Table) -> None:
    session.run(f"DROP TABLE {table.sql}")
