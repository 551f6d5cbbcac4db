"""madlib_trials."""

from __future__ import annotations

from pgkeras.db import models
from pgkeras.db.history import stored_arguments
from pgkeras.db.session import Row, Session
from pgkeras.entry import entry


@entry
def trials(session: Session, model: str | None) -> list[Row]:
    table = models.model_table(session, model)
    tried = stored_arguments(session, table).get("tried")
    if not tried:
        session.notice(f"{table} was not fitted with trials")
    return tried if isinstance(tried, list) else []
