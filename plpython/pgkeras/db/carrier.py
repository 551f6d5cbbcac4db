"""Every statement that carries weights. They travel as parameters of a generic plan, never inside a plan.

A custom plan folds each parameter into a constant, which Greenplum then copies many times and ships to every segment.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pgkeras.db.dialect import dialect
from pgkeras.db.names import Table, identifier
from pgkeras.db.session import Row, Session
from pgkeras.errors import INVALID_PARAMETER, UNDEFINED_OBJECT, PgKerasError

_WARM_UP_RUNS = 5
_DUMMY_WEIGHTS = b"dummy"
_METHODS = ("auto", "warm_up", "force", "off")


class Carrier:
    """A prepared `sql`, to which a WHERE clause can be added."""

    def __init__(self, session: Session, sql: str, types: Sequence[str], is_forced: bool = False) -> None:
        """Prepare the statement. `is_forced` says that it runs only inside another carrier's `forcing` block."""
        self._session = session
        method = _method(session)
        self._force = method in ("auto", "force") and not is_forced
        # The planner cannot see through the subquery, so a custom plan never looks cheaper than the generic one.
        self._plan = session.prepare(f"{sql} WHERE (SELECT ${len(types) + 1})", [*types, "boolean"])
        if method == "warm_up" or (method == "auto" and dialect(session).needs_warm_up):
            dummies = [_DUMMY_WEIGHTS if sql_type == "bytea" else None for sql_type in types]
            for _ in range(_WARM_UP_RUNS):
                self._execute([*dummies, False])

    def run(self, *arguments: Any) -> list[Row]:
        with self.forcing():
            return self._execute([*arguments, True])

    def _execute(self, arguments: Sequence[Any]) -> list[Row]:
        return list(self._session.execute(self._plan, arguments))

    @contextmanager
    def forcing(self) -> Iterator[None]:
        """Keep plan_cache_mode set across many runs, since Greenplum sends each change of it to every segment."""
        if not self._force:
            yield
            return
        self._force = False
        with self._session.settings(plan_cache_mode="force_generic_plan"):
            yield
        self._force = True


class _Inserter(Carrier):
    def _execute(self, arguments: Sequence[Any]) -> list[Row]:
        with dialect(self._session).callers_search_path(self._session):
            return super()._execute(arguments)


def inserter(session: Session, table: Table, columns: Mapping[str, str]) -> Carrier:
    """Return a carrier that inserts one row each time.

    A plain INSERT ... VALUES would copy each value into its plan.
    """
    names = ", ".join(map(identifier, columns))
    parameters = ", ".join(f"${number}" for number in range(1, len(columns) + 1))
    sql = f"INSERT INTO {table.sql} ({names}) SELECT * FROM (VALUES ({parameters})) new_row"
    return _Inserter(session, sql, list(columns.values()))


def array_inserter(session: Session, table: Table, columns: Mapping[str, str]) -> Carrier:
    """Return a carrier that takes a list for each column, and inserts a row for each position."""
    names = ", ".join(map(identifier, columns))
    lists = ", ".join(f"pg_catalog.unnest(${number})" for number in range(1, len(columns) + 1))
    sql = f"INSERT INTO {table.sql} ({names}) SELECT * FROM ROWS FROM ({lists}) new_rows"
    return _Inserter(session, sql, [f"{sql_type}[]" for sql_type in columns.values()])


def messenger(session: Session, sites: str | None = None) -> Carrier:
    """Return a carrier that hands a request and a payload to every site, and gives each site's replies.

    `sites` is a FROM item for only some of them. Such a messenger runs inside the `forcing` of the one for all.
    """
    source = sites or dialect(session).sites
    replies = f"SELECT site, {session.internal('exchange')}(site, $1, $2) AS reply FROM {source}"
    sql = f"SELECT site, (reply).value, (reply).bytes FROM ({replies}) replies"
    return Carrier(session, sql, ["text", "bytea"], is_forced=sites is not None)


def _method(session: Session) -> str:
    """Choose how to force generic plans.

    The setting pgkeras.generic_plans lets an administrator test each method alone.
    """
    try:
        method = session.value("SELECT current_setting('pgkeras.generic_plans')") or "auto"
    except PgKerasError as error:
        if error.sqlstate != UNDEFINED_OBJECT:
            raise
        return "auto"
    if method not in _METHODS:
        raise PgKerasError(INVALID_PARAMETER, f"pgkeras.generic_plans must be one of: {', '.join(_METHODS)}")
    return str(method)
