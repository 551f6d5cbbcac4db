"""The calling connection: runs SQL through plpy, and reports server errors as PgKerasError."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from pgkeras.db import coordinator, internals, long_jumps, readers
from pgkeras.db.escapes import in_ascii
from pgkeras.errors import (
    QUERY_CANCELED,
    SERIALIZATION_FAILURE,
    UNDEFINED_FUNCTION,
    UNDEFINED_OBJECT,
    UNDEFINED_TABLE,
    PgKerasError,
)

Row = dict[str, Any]

_SQL_TYPES = {bool: "boolean", int: "bigint", float: "float8", bytes: "bytea", list: "text[]"}
_MAX_KEPT_PLANS = 64
_NOT_FOUND = (UNDEFINED_TABLE, UNDEFINED_FUNCTION, UNDEFINED_OBJECT)
SEARCH_PATH_HINT = (
    "pgkeras reads tables with the search_path pg_catalog, pg_temp. "
    "Qualify the names in that function, or give it a path: ALTER FUNCTION ... SET search_path = public."
)
_kept_plans: dict[str, Any] = {}
_unpolled_blocks: list[None] = []


@contextmanager
def unpolled(wanted: bool) -> Iterator[None]:
    """Stop polling for a cancel by query, which Greenplum's coordinator cannot run now.

    Its cancel reaches Python anyway.
    """
    depth = len(_unpolled_blocks)
    _unpolled_blocks.extend([None] * wanted)
    try:
        yield
    finally:
        del _unpolled_blocks[depth:]


@contextmanager
def polled() -> Iterator[None]:
    """Poll in a call that runs queries anyway. A cancel that jumps over Python can leave an `unpolled` block open."""
    outer = _unpolled_blocks.copy()
    _unpolled_blocks.clear()
    try:
        yield
    finally:
        _unpolled_blocks[:] = outer


class Session:
    """One call's connection.

    `schemas` and `creation_schema` are the caller's, as internal functions have a fixed path.
    """

    def __init__(
        self, plpy: Any, extension_schema: str, schemas: Sequence[str] | None = None, creation_schema: str | None = None
    ) -> None:
        self._plpy = plpy
        self.extension_schema = extension_schema
        """The schema's name is quoted, ready for SQL."""
        self.schemas = list(schemas or [])
        self.creation_schema = creation_schema
        self.undo_steps: list[Callable[[], object]] = []
        """These steps restore the settings that the call has changed, and drop the tables that it has created."""
        self.stages: list[str] = []
        """These name the part of the call that is running, such as a fold, in its progress."""
        self.until_return = ExitStack()
        """This stack holds what lasts until the call returns, such as the rows of a query."""

    def internal(self, name: str) -> str:
        """Return the SQL name of one of the extension's internal functions."""
        return f"{self.extension_schema}._pgkeras_{name}"

    def rows(self, sql: str, *arguments: Any, keep_plan: bool = False) -> list[Row]:
        """Run a statement.

        A parameter's SQL type follows its Python type, and None is text. Weights go through a Carrier.
        """
        plan = _kept_plans.get(sql) if keep_plan else None
        if plan is None:
            plan = self.prepare(sql, [_SQL_TYPES.get(type(argument), "text") for argument in arguments])
            if keep_plan:
                if len(_kept_plans) >= _MAX_KEPT_PLANS:
                    _kept_plans.clear()
                _kept_plans[sql] = plan
        return list(self.execute(plan, arguments))

    def value(self, sql: str, *arguments: Any) -> Any:
        """Return the first column of the first row, or None."""
        rows = self.rows(sql, *arguments)
        return next(iter(rows[0].values())) if rows else None

    def run(self, sql: str) -> int:
        """Run a statement without parameters, and return the number of rows that it wrote."""
        return int(self._query(self._plpy.execute, self._statement(sql)).nrows())

    def prepare(self, sql: str, types: Sequence[str]) -> Any:
        return self._query(self._plpy.prepare, self._statement(sql), list(types))

    def execute(self, plan: Any, arguments: Sequence[Any]) -> Any:
        return self._query(self._plpy.execute, plan, list(arguments))

    @contextmanager
    def subtransaction(self, keep: bool = True, survives_bad_input: bool = False) -> Iterator[None]:
        """Undo all that the block does if it fails, or if `keep` is false.

        On Greenplum, plpy loses track of an open subtransaction when a segment dies or a cancel strikes, and a later
        call then crashes. So the block is kept there, and a failure that the call survives runs `undo_steps`.
        """
        if internals.in_greenplum():
            first = len(self.undo_steps)
            try:
                yield
            except PgKerasError as error:
                survives = error.sqlstate == SERIALIZATION_FAILURE or (survives_bad_input and error.blames_input)
                while survives and len(self.undo_steps) > first:
                    self.undo_steps.pop()()
                raise
            return
        subtransaction = self._plpy.subtransaction()
        subtransaction.enter()
        failure: type[Exception] | None = Exception  # Any exception's type asks for a rollback.
        try:
            yield
            failure = None if keep else failure
        finally:
            subtransaction.exit(failure, None, None)

    def check_interrupts(self) -> None:
        """Run a trivial query, since the server acts on a cancel, a timeout or a termination only while it runs SQL."""
        if not _unpolled_blocks and not coordinator.is_busy():
            self.run("SELECT 1")

    def is_abandoned(self) -> bool:
        """Return whether Greenplum has all the rows that it wants.

        Every query on a segment then ends early, with no error.
        """
        return not coordinator.is_busy() and not self.rows("SELECT 1")

    @contextmanager
    def unless_abandoned(self) -> Iterator[None]:
        """Suppress a failure if the query is abandoned, since nobody will read the result."""
        try:
            yield
        except Exception:
            if not self.is_abandoned():
                raise

    @contextmanager
    def settings(self, **values: str) -> Iterator[None]:
        """Change those of the settings that this server has. After an error, the rollback restores them."""
        before = self.rows(
            "SELECT name, current_setting(name) AS setting FROM pg_settings WHERE name = ANY($1)", [*values]
        )
        for row in before:
            self.undo_steps.append(partial(self.set_local, row["name"], row["setting"]))
            self.set_local(row["name"], values[row["name"]])
        yield
        for row in before:
            self.set_local(row["name"], row["setting"])

    @contextmanager
    def showing(self, activity: str) -> Iterator[None]:
        """Show the activity in application_name, unless no query can run now.

        pg_stat_activity reports it at once.
        """
        if _unpolled_blocks or coordinator.is_busy():
            yield
            return
        with self.settings(application_name=activity):
            yield

    def drop_if_undone(self, table_sql: str) -> None:
        self.undo_steps.append(partial(self.run, f"DROP TABLE IF EXISTS {table_sql}"))

    def set_local(self, name: str, value: str) -> None:
        self.rows("SELECT set_config($1, $2, true)", name, value, keep_plan=True)

    def notice(self, message: str) -> None:
        self._server(self._plpy.notice, message)

    def warning(self, message: str) -> None:
        self._server(self._plpy.warning, message)

    def info(self, message: str) -> None:
        self._server(self._plpy.info, message)

    def log(self, message: str) -> None:
        self._server(self._plpy.log, message)

    def _statement(self, sql: str) -> str:
        if sql.isascii() or self.value("SELECT getdatabaseencoding()") in ("UTF8", "SQL_ASCII"):
            return sql
        rows = self.rows(
            "SELECT letter, convert_to(letter, getdatabaseencoding()) AS bytes FROM unnest($1) letter",
            [each for each in set(sql) if not each.isascii()],
        )
        return in_ascii(sql, {row["letter"]: row["bytes"] for row in rows})

    def _query(self, function: Any, *arguments: Any) -> Any:
        if coordinator.is_busy():
            raise coordinator.BusyError
        readers.forget_stale_names()
        return self._server(function, *arguments)

    def _server(self, function: Any, *arguments: Any) -> Any:
        try:
            return long_jumps.survived(function, *arguments)
        except self._plpy.SPIError as error:
            code, detail, hint, failed_query = error.spidata[:4]
            if _sqlstate(code) in _NOT_FOUND and failed_query not in (None, arguments[0]):
                detail, hint = f"A function that the source calls ran: {failed_query}", SEARCH_PATH_HINT
            raise PgKerasError(_sqlstate(code), str(error), detail, hint) from None
        except self._plpy.Error as error:  # Sending a message is one more place where the server notices a cancel.
            raise PgKerasError(getattr(error, "sqlstate", None) or QUERY_CANCELED, str(error)) from None


def _sqlstate(code: int) -> str:
    """Decode a SQLSTATE. The server packs its five characters into six bits each, the first one lowest."""
    sixes = [(code >> (6 * place)) & 0b111111 for place in range(5)]
    return "".join(chr(ord("0") + bits) for bits in sixes)
