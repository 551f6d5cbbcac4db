"""Recognising and finding models. The caller has not chosen to trust a model that they have not named."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager

from pgkeras.db import catalog
from pgkeras.db.names import Relation
from pgkeras.db.session import Session

_CANDIDATES = """
SELECT nspname, relname, c.oid::bigint AS oid, relkind::text AS kind
FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace
WHERE attname = 'model_weights' AND NOT pg_is_other_temp_schema(n.oid)
      AND has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, attnum, 'SELECT')
ORDER BY 1, 2
"""

_MARKED = """
SELECT nspname, relname, c.oid::bigint AS oid, relkind::text AS kind
FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = relnamespace
WHERE conname = $1 AND NOT convalidated AND NOT pg_is_other_temp_schema(n.oid)
      AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
ORDER BY 1, 2
"""

# Reading another role's relation can run that role's code, if it is a view or uses the role's types or functions.
_IS_SAFE_TO_READ = """
SELECT rolsuper OR rolname = current_user OR relkind = 'r' AND NOT relhassubclass AND NOT EXISTS (
    SELECT 1 FROM pg_depend code
    WHERE code.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
          AND (code.classid, code.objid) IN (
              SELECT 'pg_class'::regclass::oid, $1::oid
              UNION ALL
              SELECT classid, objid FROM pg_depend
              WHERE refclassid = 'pg_class'::regclass AND refobjid = $1::oid AND deptype = 'a'
                    AND classid NOT IN ('pg_trigger'::regclass, 'pg_attrdef'::regclass)
          )
) FROM pg_class c JOIN pg_roles r ON r.oid = relowner WHERE c.oid = $1::oid
"""


def is_model(session: Session, relation: Relation) -> bool:
    names = set(catalog.column_names(session, relation))
    # MADlib's architecture table also has these two columns, beside its model_id.
    return relation.relkind == "r" and {"model_weights", "model_arch"} <= names and "model_id" not in names


def readable_models(session: Session) -> list[Relation]:
    """List the model tables that the caller may read, in every schema."""
    return [table for table in _candidates(session) if is_model(session, table)]


def neighbouring_models(session: Session, schemas: Sequence[str]) -> list[Relation]:
    """List the tables in these schemas that look like models, and that the caller may read."""
    return [table for table in _candidates(session) if table.schema in schemas and table.relkind == "r"]


def encoding_text(session: Session, table: Relation) -> str | None:
    """Read a model's encoding without keeping a lock on it. The result is None if it cannot be read at once."""
    if not is_safe_to_read(session, table):
        return None
    with without_policies(session):
        text: str | None = session.value(f"SELECT {session.internal('encoding_of')}($1::oid)", table.oid)
    return text


def marked_tables(session: Session, mark: str) -> list[Relation]:
    """List the tables with this mark of ownership.py that the caller may read, in every schema."""
    return [Relation(row["nspname"], row["relname"], row["oid"], row["kind"]) for row in session.rows(_MARKED, mark)]


def is_safe_to_read(session: Session, table: Relation) -> bool:
    return bool(session.value(_IS_SAFE_TO_READ, table.oid))


def without_policies(session: Session) -> AbstractContextManager[None]:
    """Make a row security policy an error in this block, since a policy runs its owner's code."""
    return session.settings(row_security="off")


def _candidates(session: Session) -> list[Relation]:
    return [Relation(row["nspname"], row["relname"], row["oid"], row["kind"]) for row in session.rows(_CANDIDATES)]
