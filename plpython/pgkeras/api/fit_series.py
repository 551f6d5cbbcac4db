"""madlib_fit_series."""

from __future__ import annotations

from typing import Any

from pgkeras.db.session import Row, Session
from pgkeras.engine.fitting.fit import fit_and_store
from pgkeras.entry import entry
from pgkeras.tasks.backend import task_for


@entry
def fit_series(session: Session, **arguments: Any) -> Row:
    return fit_and_store(session, task_for("madlib_fit_series").trainer(session, arguments))
