"""Code comes only from a table that none but superusers can have written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pgkeras import errors
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError

WRITES = "INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER"

# Predefined roles (the low OIDs), such as pg_write_all_data, count only through their members.
# A parent table writes to its children.
_TRUST = f"""
SELECT reltype::bigint AS row_type, (SELECT rolsuper FROM pg_roles WHERE oid = relowner) AS superuser_owns,
       EXISTS (SELECT 1 FROM pg_inherits WHERE inhrelid = c.oid) AS inherits,
       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
             ORDER BY attnum) AS columns,
       CASE WHEN has_table_privilege('public', c.oid, '{WRITES}')
                 OR has_any_column_privilege('public', c.oid, 'INSERT, UPDATE') THEN 'PUBLIC' ELSE (
           SELECT min(someone.rolname::text) FROM pg_roles someone, (
               SELECT oid FROM pg_roles WHERE has_table_privilege(oid, $1::oid, '{WRITES}')
                                           OR has_any_column_privilege(oid, $1::oid, 'INSERT, UPDATE')
           ) writers
           WHERE NOT someone.rolsuper AND someone.oid >= 16384 AND pg_has_role(someone.oid, writers.oid, 'MEMBER')
       ) END AS writer
FROM pg_class c WHERE c.oid = $1::oid
"""


class Standing(NamedTuple):
    row_type: int
    """A query that checks this row type shows that the name still means the table that was checked."""
    has_columns: bool
    """This says whether the table has the expected columns. An application's table may hold users' bytes."""
    objection: str | None


def standing(session: Session, table: Relation, columns: Sequence[str]) -> Standing:
    facts = session.rows(_TRUST, table.oid, keep_plan=True)[0]
    objection = None
    if table.relkind != "r" or facts["inherits"]:
        objection = "It is not a plain table."
    elif not facts["superuser_owns"]:
        objection = "Its owner is not a superuser."
    elif facts["writer"]:
        objection = f"The role {facts['writer']} can write to it."
    return Standing(int(facts["row_type"]), facts["columns"] == list(columns), objection)


def has_row_type(alias: str, row_type: int) -> str:
    """Return a condition that holds if `alias` is the table that was checked.

    The planner drops the CASE's branch but keeps its type. A bare whole-row reference would detoast every column.
    """
    return f"pg_typeof(CASE WHEN false THEN {alias}.* END)::oid = {row_type}"


def require_superuser(session: Session, action: str, reason: str) -> None:
    if not session.value("SELECT rolsuper FROM pg_roles WHERE rolname = current_user"):
        raise PgKerasError(errors.INSUFFICIENT_PRIVILEGE, f"only a superuser may {action}", reason)
