"""madlib_describe."""

from __future__ import annotations

from pgkeras.db import models
from pgkeras.db.session import Row, Session
from pgkeras.entry import entry
from pgkeras.tasks.backend import task_of


@entry
def describe(session: Session, model: str | None) -> list[Row]:
    stored = models.read_any_model(session, models.model_table(session, model))
    return task_of(stored).describe(session, stored)
