"""A query as the source. It is one SELECT, which runs once, with the caller's privileges and search_path."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pgkeras import errors
from pgkeras.db import catalog, names
from pgkeras.db.catalog import Stream, Subquery
from pgkeras.db.dialect import dialect, write
from pgkeras.db.names import Relation, identifier, literal
from pgkeras.db.scratch import drop_scratch, scratch_name
from pgkeras.db.session import SEARCH_PATH_HINT, Session
from pgkeras.errors import THE_QUERY, PgKerasError
from pgkeras.sources import holding

_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.DOTALL)
_FIRST_WORD = re.compile(r"[\s(]*(select|with|values|table)\b", re.IGNORECASE)
_SYNTAX_ERROR = "42601"


@dataclass(frozen=True)
class _Copy(Relation):
    """A temporary table with a query's rows. Its `oid` is that of a view, so the catalogue knows what it read."""

    is_steady = True

    def __str__(self) -> str:
        return THE_QUERY


def is_query(text: str) -> bool:
    return names.split_name(text) is None and bool(_FIRST_WORD.match(_COMMENT.sub(" ", text)))


def held(session: Session, text: str) -> Relation:
    """Run the query, and keep its rows until the call returns."""
    if not dialect(session).may_create_temporary(session):
        rows = _stream(session, text)
        with _as_callers_error():
            return session.until_return.enter_context(holding.in_cursor(session, rows))
    copy = _copied(session, text, "")
    session.until_return.enter_context(_dropping(session, copy))
    return copy


def streamed(session: Session, text: str) -> Relation:
    """Return a call of a function that runs the query. A segment cannot run one, so a cluster gets a copy."""
    return _stream(session, text) if dialect(session).local_sites else _copied(session, text, "ON COMMIT DROP")


def _stream(session: Session, text: str) -> Subquery:
    select = _checked(session, text)
    with _as_callers_error(), dialect(session).callers_search_path(session):
        result = session.execute(session.prepare(f"{select} LIMIT 0", []), [])
    columns = catalog.result_columns(session, result)
    call = f"{session.internal('query')}({literal(select)}, {_path(session)})"
    return Stream.of(holding.function_rows(call, columns), columns, THE_QUERY)


def _checked(session: Session, text: str) -> str:
    """Return the query as a subquery of a SELECT, where the server refuses a semicolon and a CTE that writes.

    The text must also parse by itself, so it cannot close the parenthesis round it. Preparing a text runs none of it.
    """
    text = text.rstrip("; \t\r\n")
    try:
        session.prepare(text, [])
    except PgKerasError as error:
        if error.sqlstate == _SYNTAX_ERROR or not error.blames_input:  # Its names are resolved later.
            raise _of_the_query(error) from None
    return f"SELECT * FROM (\n{text}\n) source"


def _copied(session: Session, text: str, lifetime: str) -> Relation:
    view, table = scratch_name(), scratch_name()
    _run_as_caller(session, f"CREATE VIEW {view.sql} AS {_checked(session, text)}")
    session.undo_steps.append(lambda: session.run(f"DROP VIEW IF EXISTS {view.sql}"))
    rows = f"SELECT * FROM {view.sql} {dialect(session).distribution()}"
    _run_as_caller(session, f"CREATE TEMPORARY TABLE {identifier(table.name)} {lifetime} AS {rows}")
    session.drop_if_undone(table.sql)
    if lifetime:  # A view cannot be dropped at the commit.
        write(session, f"DROP VIEW {view.sql}")
    described = names.find(session, table if lifetime else view)
    assert described is not None
    return _Copy(table.schema, table.name, described.oid, described.kind)


@contextmanager
def _dropping(session: Session, copy: Relation) -> Iterator[None]:
    yield
    drop_scratch(session, copy)
    write(session, f"DROP VIEW {session.value('SELECT $1::oid::regclass::text', copy.oid)}")


def _run_as_caller(session: Session, statement: str) -> None:
    with _as_callers_error():
        session.rows(f"SELECT {session.internal('execute')}($1, {_path(session)})", statement)


def _path(session: Session) -> str:
    return literal(", ".join(identifier(schema) for schema in session.schemas if schema))


@contextmanager
def _as_callers_error() -> Iterator[None]:
    try:
        yield
    except PgKerasError as error:
        raise _of_the_query(error) from None


def _of_the_query(error: PgKerasError) -> PgKerasError:
    """Say that the fault is in the source, and not in the statement that called pgkeras."""
    if error.hint == SEARCH_PATH_HINT:  # The query had the caller's path.
        error.detail = error.hint = None
    if error.sqlstate in (_SYNTAX_ERROR, errors.FEATURE_NOT_SUPPORTED):
        error.hint = error.hint or "A source is one SELECT, with no second statement and no WITH clause that writes."
    if error.sqlstate == errors.DUPLICATE_COLUMN:
        error.hint = "Give each of the query's columns a name of its own, with AS."
    if error.blames_input:
        error.detail = error.detail or "This is an error in the query that was given as a source."
    return error
