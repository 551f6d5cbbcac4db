"""madlib_refit."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.db import models
from pgkeras.db.session import Row, Session
from pgkeras.engine.fitting.fit import fit_and_store
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.sources.query import is_query
from pgkeras.tasks.backend import task_of


@entry
def refit(
    session: Session,
    model: str | None,
    source: str | None,
    to: str | None,
    validation_table: str | None,
    replace: bool | None,
) -> Row:
    stored = models.read_any_model(session, models.model_table(session, model))
    task = task_of(stored)
    arguments = task.arguments_to_repeat(session, stored, "madlib_refit")
    arguments.update(source=source, model=stored.table.sql if to is None else to, replace=to is None or bool(replace))
    earlier = arguments.get("validation_table")
    if validation_table is not None:
        if earlier is None:
            message = f"{stored.table} was trained without a validation_table, so its refit takes none"
            raise PgKerasError(errors.INVALID_PARAMETER, message, hint="To change the arguments, call madlib_fit.")
        arguments["validation_table"] = validation_table
    elif isinstance(earlier, str) and is_query(earlier):
        message = f"{stored.table} was validated on a query, and pgkeras never runs a stored query"
        raise PgKerasError(errors.INVALID_PARAMETER, message, hint="Pass it again as validation_table.")
    return fit_and_store(session, task.trainer(session, arguments))
