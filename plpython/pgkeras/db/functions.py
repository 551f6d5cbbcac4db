"""Reading custom functions. They are code, so they come only from a table that none but superusers can have written."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.db import catalog, summaries
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation, denial_sql, find, refuse_denied
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

COLUMNS = {"id": "integer", "name": "text", "description": "text", "object": "bytea"}

_WRITES = "INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER"
# Predefined roles (the low OIDs), such as pg_write_all_data, count only through their members.
# A parent table writes to its children.
_TRUST = f"""
SELECT reltype::bigint AS row_type, (SELECT rolsuper FROM pg_roles WHERE oid = relowner) AS superuser_owns,
       EXISTS (SELECT 1 FROM pg_inherits WHERE inhrelid = c.oid) AS inherits,
       CASE WHEN has_table_privilege('public', c.oid, '{_WRITES}')
                 OR has_any_column_privilege('public', c.oid, 'INSERT, UPDATE') THEN 'PUBLIC' ELSE (
           SELECT min(someone.rolname::text) FROM pg_roles someone, (
               SELECT oid FROM pg_roles WHERE has_table_privilege(oid, $1::oid, '{_WRITES}')
                                           OR has_any_column_privilege(oid, $1::oid, 'INSERT, UPDATE')
           ) writers
           WHERE NOT someone.rolsuper AND someone.oid >= 16384 AND pg_has_role(someone.oid, writers.oid, 'MEMBER')
       ) END AS writer
FROM pg_class c WHERE c.oid = $1::oid
"""


def existing_table(session: Session, name: str | None) -> Relation:
    table = summaries.function_table(session, name)
    relation = find(session, table)
    if relation is None:
        raise PgKerasError(
            errors.UNDEFINED_TABLE, f"object table '{table}' does not exist", hint="load_custom_function creates it."
        )
    return relation


def require_trusted(session: Session, table: Relation) -> int:
    """Returns the table's row type."""
    facts = session.rows(_TRUST, table.oid)[0]
    if table.kind != "r" or facts["inherits"]:
        objection = "It is not a plain table."
    elif catalog.column_names(session, table) != list(COLUMNS):  # An application's table may hold users' bytes.
        objection = f"Its columns are not those of an object table: {', '.join(COLUMNS)}."
    elif not facts["superuser_owns"]:
        objection = "Its owner is not a superuser."
    elif facts["writer"]:
        objection = f"The role {facts['writer']} can write to it."
    else:
        return int(facts["row_type"])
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
        # The row type shows that the name still means the table that was checked.
        pickle: bytes | None = session.value(
            f"""SELECT object FROM ONLY {table.sql} stored
                WHERE lower(name) = lower($1) AND pg_typeof(stored.*)::oid = $2::oid
                ORDER BY name = $1 DESC, name LIMIT 1""",
            name,
            row_type,
        )
    return pickle
