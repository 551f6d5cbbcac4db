"""madlib_features."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.db import models, names, ownership
from pgkeras.db.dialect import engine_settings
from pgkeras.db.session import Session
from pgkeras.engine.serving import output_table
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.sources.source import open_source, with_related


@entry
def features(session: Session, model: str | None, source: str | None, output: str | None, replace: bool | None) -> int:
    stored = models.read_model(session, models.model_table(session, model))
    if stored.encoding.related is None:
        hint = "Train one with the argument related of madlib_fit."
        raise PgKerasError(
            errors.WRONG_OBJECT_TYPE, f"{stored.table} is not a model that reads related tables", hint=hint
        )
    table = names.destination(session, output, replace=bool(replace))
    rows = with_related(session, open_source(session, source), stored.encoding.related)
    columns = {column.name: column.type_sql for column in rows.columns}
    with output_table.filling(session, table, ownership.FEATURES, columns, rows) as empty, engine_settings(session):
        return session.run(f"INSERT INTO {empty.sql} {rows.query}")
