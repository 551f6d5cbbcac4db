"""madlib_history."""

from __future__ import annotations

from pgkeras.db import models
from pgkeras.db.history import stored_history
from pgkeras.db.session import Row, Session
from pgkeras.entry import entry


@entry
def history(session: Session, model: str | None) -> list[Row]:
    return stored_history(session, models.model_table(session, model))
