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
_ONLY_COMMENTS = re.compile(r"(?:[\s;]|--[^\r\n]*(?![^\r\n])|/\*(?:(?!\*/).)*\*/)*", re.DOTALL)
_MOST_ENDS = 100
_FIRST_WORD = re.compile(r"[\s(]*(select|with|values|table)\b", re.IGNORECASE)
_SYNTAX_ERROR = "42601"


@dataclass(frozen=True)
class _Copy(Relation):
    """A temporary table with a query's rows. Its `oid` may be a view's, so that the catalogue knows what it read."""

    is_steady = True

    def __str__(self) -> str:
        return THE_QUERY


def is_query(text: str) -> bool:
    return names.split_name(text) is None and bool(_FIRST_WORD.match(_COMMENT.sub(" ", text)))


def held(session: Session, text: str) -> Relation:
    """Run the query, and keep its rows until the call returns."""
    if _may_copy(session):
        return session.until_return.enter_context(_copy_of(session, text))
    rows = _stream(session, text)
    with _as_callers_error():
        return session.until_return.enter_context(holding.in_cursor(session, rows))


def streamed(session: Session, text: str) -> Relation:
    """Return a call of a function that runs the query. A segment cannot run one, so a cluster gets a copy."""
    if dialect(session).local_sites or not _may_copy(session):
        return _stream(session, text)
    table = _filled_table(session, _checked(session, text), "ON COMMIT DROP")
    return _Copy(table.schema, table.name, table.oid, table.relkind)


def _may_copy(session: Session) -> bool:
    """Return whether the rows can be copied.

    A cluster has no other way to keep them, so there a refusal is an error.
    """
    may_copy = dialect(session).may_create_temporary(session)
    if not may_copy and not dialect(session).local_sites:
        message = "on Greenplum a query can be a source only where a temporary table can be created"
        detail = "The transaction is read-only, or you lack the TEMP privilege."
        raise PgKerasError(errors.FEATURE_NOT_SUPPORTED, message, detail, "Make the query a view, and pass its name.")
    return may_copy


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
    # A semicolon that only comments follow ends the query, unless it is in a string. The server's parser tells which.
    ends = [each.start() for each in re.finditer(";", text) if _ONLY_COMMENTS.fullmatch(text, each.end())]
    for query in (text[:end] for end in [*ends[:_MOST_ENDS], len(text)]):
        try:
            session.prepare(query, [])
        except PgKerasError as error:
            if error.sqlstate == _SYNTAX_ERROR and query != text:
                continue
            if error.sqlstate == _SYNTAX_ERROR or not error.blames_input:  # The query's names are resolved later.
                raise _of_the_query(error) from None
        break
    return f"SELECT * FROM (\n{query}\n) source"


@contextmanager
def _copy_of(session: Session, text: str) -> Iterator[Relation]:
    view = scratch_name()
    _run_as_caller(session, f"CREATE TEMPORARY VIEW {view.sql} AS {_checked(session, text)}")
    session.undo_steps.append(lambda: session.run(f"DROP VIEW IF EXISTS {view.sql}"))
    table, described = _filled_table(session, f"SELECT * FROM {view.sql}"), names.existing(session, view.sql)
    yield _Copy(table.schema, table.name, described.oid, described.relkind)
    drop_scratch(session, table)
    write(session, f"DROP VIEW {view.sql}")


def _filled_table(session: Session, select: str, lifetime: str = "") -> Relation:
    table, placement = scratch_name(), dialect(session).distribution()
    _run_as_caller(session, f"CREATE TEMPORARY TABLE {identifier(table.name)} {lifetime} AS {select} {placement}")
    session.drop_if_undone(table.sql)
    return names.existing(session, table.sql)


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
