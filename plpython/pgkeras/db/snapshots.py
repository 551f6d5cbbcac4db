"""What to do when a table has changed since the snapshot of the call.

The server finds a table in a statement by its present name, but shows the catalogue and the rows as the snapshot has
them. After a swap of models, a reader would thus open the new table and see none of its rows.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

_pending: list[Callable[[], None]] = []


class StaleNameError(PgKerasError):
    """A name has come to mean another table. It is raised before any work, so a second look costs little."""

    def __init__(self, table: object) -> None:
        message = f"{table} was renamed, dropped or altered after the snapshot of this call was taken"
        super().__init__(errors.SERIALIZATION_FAILURE, message, hint="Run the transaction again.")


def is_fixed(session: Session) -> bool:
    """Return whether one snapshot serves the whole transaction, as under REPEATABLE READ."""
    return not session.value("SELECT current_setting('transaction_isolation')").startswith("read")


def renewed(session: Session, work: Callable[[], Any]) -> Any:
    """Do `work` inside a VOLATILE function, whose queries take new snapshots even if its caller is STABLE."""
    results, failures = [], []

    def keep_outcome() -> None:
        try:
            results.append(work())
        except PgKerasError as error:
            failures.append(error)

    _pending[:] = [keep_outcome]
    try:
        session.run(f"SELECT {session.internal('resume')}()")
    finally:
        _pending.clear()
    if failures:
        raise failures[0]
    return results[0]


def resume(_: Session) -> None:
    """Do the work that `renewed` left. This is the body of the VOLATILE function."""
    if _pending:
        _pending.pop()()
