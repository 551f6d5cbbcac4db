"""Reading custom functions. They are code, so they come only from a table that none but superusers can have written."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.db import summaries, trust
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation, denial_sql, find, refuse_denied
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

COLUMNS = {"id": "integer", "name": "text", "description": "text", "object": "bytea"}


def existing_table(session: Session, name: str | None) -> Relation:
    table = summaries.function_table(session, name)
    relation = find(session, table)
    if relation is None:
        raise PgKerasError(
            errors.UNDEFINED_TABLE, f"object table '{table}' does not exist", hint="load_custom_function creates it."
        )
    return relation


def require_trusted(session: Session, table: Relation) -> int:
    """Refuse a table that a role other than a superuser could have written, and return its row type."""
    row_type, has_columns, objection = trust.standing(session, table, list(COLUMNS))
    if table.relkind == "r" and not has_columns:
        objection = f"Its columns are not those of an object table: {', '.join(COLUMNS)}."
    if objection is None:
        return row_type
    raise PgKerasError(
        errors.INSUFFICIENT_PRIVILEGE,
        f"custom functions in {table} cannot be trusted",
        objection,
        "They run as the server's user, so a superuser must own their table, and no other role may write to it.",
    )


def read_pickle(session: Session, table_name: str, name: str) -> bytes | None:
    table = existing_table(session, table_name)
    row_type = require_trusted(session, table)
    refuse_denied(session.value(f"SELECT {denial_sql(table)}"))
    with dialect(session).reading_on_site(table):
        pickle: bytes | None = session.value(
            f"""SELECT object FROM ONLY {table.sql} stored
                WHERE lower(name) = lower($1) AND {trust.has_row_type("stored", row_type)}
                ORDER BY name = $1 DESC, name LIMIT 1""",
            name,
        )
    return pickle
