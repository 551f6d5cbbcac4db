"""Temporary tables and views, which last for one block. After an error, the rollback removes them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from pgkeras.db import tables
from pgkeras.db.dialect import dialect, write
from pgkeras.db.names import Relation, Table, find
from pgkeras.db.session import Session


def scratch_name() -> Table:
    return Table("pg_temp", f"pgkeras_{os.urandom(6).hex()}")


@contextmanager
def scratch_table(session: Session, columns: tables.Columns, placement: str | None = None) -> Iterator[Relation]:
    table = scratch_name()
    tables.create(session, table, columns, placement)
    yield _created(session, table)
    drop_scratch(session, table)


@contextmanager
def scratch_copy(session: Session, source: Relation, columns: Sequence[str], rows: str = "") -> Iterator[Relation]:
    """Yield a table that has these columns of `source`, filled with its rows or with those of the query `rows`."""
    table, selection = scratch_name(), f"SELECT {', '.join(columns)} FROM {source.sql}"
    write(session, f"CREATE TABLE {table.sql} AS {selection} WITH NO DATA {dialect(session).distribution()}")
    session.drop_if_undone(table.sql)
    session.run(f"INSERT INTO {table.sql} {rows or selection}")
    yield _created(session, table)
    drop_scratch(session, table)


@contextmanager
def scratch_view(session: Session, query: str) -> Iterator[Relation]:
    """Yield a temporary view.

    `query` is read under the caller's search_path, so it qualifies functions and operators.
    """
    view = scratch_name()
    write(session, f"CREATE TEMPORARY VIEW {view.sql} AS {query}")
    relation = _created(session, view)
    yield relation
    write(session, f"DROP VIEW {relation.sql}")


def rolled_back(session: Session) -> AbstractContextManager[None]:
    """Undo all that the block writes, which frees its tables' disk space at once. Greenplum keeps it until the commit.

    A dropped table keeps its files until the commit. So does a truncated one, as plpy gives each statement its own
    subtransaction.
    """
    return session.subtransaction(keep=False)


def drop_scratch(session: Session, table: Table) -> None:
    """Drop a temporary table.

    It may be gone already, if a long fit is abandoned after the rollback of its first step.
    """
    if find(session, table):
        write(session, f"DROP TABLE {table.sql}")


def _created(session: Session, table: Table) -> Relation:
    relation = find(session, table)
    assert relation is not None
    return relation
