"""The entry point from PL/Python, which runs a function and turns its result or its failure into a row.

This is the one module that SQL bodies import. An exception that left PL/Python would show the user a traceback, so
a failure is returned in a field, and SQL raises it as a plain error (sql/10_replies.sql).
"""

from __future__ import annotations

import functools
import importlib
import json
import re
from typing import Any, Callable, Optional, TypeVar

import pgkeras
from pgkeras import errors, requests
from pgkeras.db import citus, snapshots
from pgkeras.db.dialect import dialect
from pgkeras.db.session import Session, polled
from pgkeras.errors import PgKerasError
from pgkeras.spec.serialiser import to_json

Reply = tuple[Optional[str], Optional[bytes], Optional[list[float]], Optional[str]]
Function = TypeVar("Function", bound=Callable[..., Any])

# This names the module behind each PL/Python function of sql/.
_MODULES = {
    "call": "entry",
    "read": "entry",
    "hold": "api.predict",
    "predict_row": "api.predict",
    "unused_columns": "api.predict",
    "fold_metrics": "api.metrics",
    "resume": "db.snapshots",
    "exchange": "engine.site.steps",
    "feed": "engine.site.steps",
    "finish_pass": "engine.site.steps",
    "evaluate_buffer": "engine.serving.applying",
    "predict_buffer": "engine.serving.applying",
    "normal_key": "engine.spellings",
    "spelt_flags": "engine.spellings",
    "as_blocks": "engine.blocks",
    "hold_encoder": "engine.embedding.steps",
    "embed_text": "engine.embedding.steps",
    "embed_texts": "engine.embedding.steps",
    "embed_records": "engine.embedding.steps",
}

_VOLATILE_CALLS = ("call", "hold", "hold_encoder")
_STABLE_READERS = ("read", "predict_row", "unused_columns", "predict_buffer", "embed_text")
_MOST_ATTEMPTS = 30

_entries: set[Callable[..., Any]] = set()


def run(session: Session, name: str, *arguments: Any, version: str | None = None) -> Reply:
    """Run the body of a PL/Python function, whose SQL is of `version`.

    The function `name` returns text, bytes, a list of numbers, a pair of text and bytes, or None.
    """
    try:
        try:
            if version != pgkeras.__version__ and name != "exchange":  # The driver asks each host for its version.
                raise _outdated_sql()
            return _as_reply(_attempts(session, name, functools.partial(_function_named(name), session, *arguments)))
        except Exception as error:
            failure = _as_failure(session, error)
    # Greenplum cancels Python with this exception, which may also strike inside the handler above.
    except KeyboardInterrupt:
        failure = _cancellation(session)
    return None, None, None, _as_json(failure)


def __getattr__(name: str) -> Any:
    """Handle a name that the SQL of another version imports, and that this version lacks."""
    error = _outdated_sql()
    raise AttributeError(name) if name.startswith("_") else ImportError(f"{error.message}. {error.hint}")


def entry(function: Function) -> Function:
    """Let `_pgkeras_call` reach this function. It gets a Session, then the SQL arguments."""
    _entries.add(function)
    return function


def call(session: Session, name: str | None, arguments: str | None, payload: bytes | None) -> Any:
    """Run an entry that may write, as `read` does. If it fails, it leaves nothing behind for the next attempt."""
    with session.subtransaction():
        return read(session, name, arguments, payload)


def read(session: Session, name: str | None, arguments: str | None, payload: bytes | None = None) -> Any:
    """Run the entry `name`. Text and bytes come back as they are, and anything else as JSON."""
    function = _find_entry(name or "")
    given = requests.parse(arguments)
    with requests.well_formed():
        positional, named = ([], given) if isinstance(given, dict) else (list(given), {})
    if payload is not None:
        named["payload"] = payload
    server = dialect(session)
    try:
        with polled(), session.until_return:
            result = requests.apply(function, session, *positional, **named)
    except PgKerasError as error:
        raise server.explained(session, error) from None
    if result is None or isinstance(result, (str, bytes)):
        return result
    return to_json(result)


def _attempts(session: Session, name: str, work: Callable[[], Any]) -> Any:
    """Start again if another transaction has swapped the model, so that the caller gets the old one or the new.

    A second look in the same snapshot follows a table that was renamed. One that was dropped takes a new snapshot.
    """
    attempt = 1
    while True:
        try:
            return snapshots.renewed(session, work) if attempt > 2 and name in _STABLE_READERS else work()
        except PgKerasError as error:
            if attempt == _MOST_ATTEMPTS or not _may_repeat(session, name, error):
                raise citus.explained(session, error) from None
        attempt += 1


def _may_repeat(session: Session, name: str, error: PgKerasError) -> bool:
    if error.sqlstate != errors.SERIALIZATION_FAILURE:
        return False
    if name not in _VOLATILE_CALLS and not (name in _STABLE_READERS and dialect(session).local_sites):
        return False  # A segment has the coordinator's snapshot, and a pass cannot begin again by itself.
    return isinstance(error, snapshots.StaleNameError) or not snapshots.is_fixed(session)


def _outdated_sql() -> PgKerasError:
    return PgKerasError(
        errors.PREREQUISITE_STATE,
        f"this database's functions are not those of pgkeras {pgkeras.__version__}, whose library the connection uses",
        hint="Run ALTER EXTENSION pgkeras UPDATE as a superuser, and reconnect.",
    )


def _as_json(failure: PgKerasError) -> str:
    return json.dumps([_printable(text) for text in failure.fields()], ensure_ascii=False)


@functools.cache
def _function_named(name: str) -> Any:
    return getattr(importlib.import_module(f"pgkeras.{_MODULES[name]}"), name)


def _find_entry(name: str) -> Callable[..., Any]:
    from importlib.util import find_spec

    module, _, attribute = name.rpartition(".")
    if re.fullmatch(r"(api|madlib)\.[a-z][a-z_]{0,60}", module) and find_spec(f"pgkeras.{module}"):
        function: Any = getattr(importlib.import_module(f"pgkeras.{module}"), attribute, None)
        if callable(function) and function in _entries:
            return function
    raise PgKerasError(errors.UNDEFINED_OBJECT, f'"{name}" is not a pgkeras entry point')


def _as_reply(result: Any) -> Reply:
    if isinstance(result, tuple):
        return result[0], result[1], None, None
    if isinstance(result, list):
        return None, None, result, None
    return (None, result, None, None) if isinstance(result, bytes) else (result, None, None, None)


def _as_failure(session: Session, error: Exception) -> PgKerasError:
    if isinstance(error, PgKerasError):
        return error
    if isinstance(error, MemoryError):
        return PgKerasError(errors.OUT_OF_MEMORY, "the server process ran out of memory")
    if isinstance(error, RecursionError):  # Python parses JSON by recursion.
        return PgKerasError(errors.LIMIT_EXCEEDED, "an argument or a value is nested too deeply")
    import traceback

    session.log(_printable(traceback.format_exc()) or "")
    return PgKerasError(
        errors.INTERNAL_ERROR,
        f"internal error in pgkeras: {type(error).__name__}: {error}",
        hint="The server log has more.",
    )


def _cancellation(session: Session) -> PgKerasError:
    try:
        session.check_interrupts()
    except PgKerasError as error:
        return error
    return PgKerasError(errors.QUERY_CANCELED, "canceling statement due to user request")


def _printable(text: str | None) -> str | None:
    """Make a message printable. Messages quote users' input, which may hold what no SQL string can."""
    return text and re.sub("[\x00\ud800-\udfff]", "?", text[:4000])
