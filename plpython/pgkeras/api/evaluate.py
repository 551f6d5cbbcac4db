"""madlib_evaluate."""

from __future__ import annotations

from pgkeras.db import models
from pgkeras.db.session import Row, Session
from pgkeras.entry import entry
from pgkeras.tasks.backend import task_of


@entry
def evaluate(session: Session, model: str | None, source: str | None) -> list[Row]:
    stored = models.read_any_model(session, models.model_table(session, model))
    metrics = task_of(stored).evaluate(session, stored, source)
    return [{"metric": name, "value": value} for name, value in metrics.items()]
