"""Computing a subquery's rows once, so that a call can scan them several times."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace

from pgkeras.db.catalog import Column, Subquery
from pgkeras.db.dialect import dialect, engine_settings
from pgkeras.db.scratch import scratch_name, scratch_table
from pgkeras.db.session import Session


class _Held(Subquery):
    is_steady = True


def held(session: Session, rows: Subquery) -> AbstractContextManager[Subquery]:
    """Compute the rows, and yield a relation with the same name and columns that lasts for the block.

    A cluster's cursor cannot rewind, so where a cluster cannot write, each scan computes the rows again.
    """
    if dialect(session).may_create_temporary(session):
        return in_table(session, rows)
    return in_cursor(session, rows) if dialect(session).local_sites else nullcontext(rows)


@contextmanager
def in_table(session: Session, rows: Subquery) -> Iterator[Subquery]:
    columns = {column.name: column.type_sql for column in rows.columns}
    with scratch_table(session, columns, dialect(session).distribution()) as table:
        with engine_settings(session):
            session.run(f"INSERT INTO {table.sql} {rows.query}")
        yield _in_place_of(rows, f"SELECT * FROM {table.sql}")


@contextmanager
def in_cursor(session: Session, rows: Subquery) -> Iterator[Subquery]:
    """Keep the rows without writing. The server stores those of a function or a join, so a rewind computes nothing."""
    cursor = scratch_name().name
    with engine_settings(session):
        session.run(f"DECLARE {cursor} SCROLL CURSOR FOR {rows.query}")
        session.run(f"MOVE NEXT IN {cursor}")
    yield _in_place_of(rows, function_rows(f"{session.internal('replayed')}('{cursor}')", rows.columns))
    session.run(f"CLOSE {cursor}")


def function_rows(call: str, columns: Sequence[Column]) -> str:
    """Return a query over a function that returns SETOF record."""
    return f"SELECT * FROM {call} result({', '.join(f'{column.sql} {column.type_sql}' for column in columns)})"


def _in_place_of(rows: Subquery, query: str) -> Subquery:
    return replace(_Held.of(query, rows.columns, str(rows)), oid=rows.oid)
