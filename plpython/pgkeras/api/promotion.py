"""madlib_copy and madlib_rename."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.db import catalog, companions, models, names, replication, store, tables
from pgkeras.db.names import Relation, Table, identifier, literal
from pgkeras.db.scratch import scratch_name
from pgkeras.db.session import Session
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError

_KEYS = {"": ["fit_id"], "_summary": ["model"], "_state": ["fit_id", "section", "part"], "_info": []}


@entry
def copy(session: Session, model: str | None, to: str | None, replace: bool | None) -> str:
    """By DELETE and INSERT, so a model that is there keeps its grants, and its readers are not blocked."""
    own = _claimed_tables(session, model)
    if (existing := names.look_up(session, to, "output")) and replace and existing.oid == own[""].oid:
        raise PgKerasError(errors.INVALID_PARAMETER, f"cannot copy the model {existing} over itself")
    new = store.claim(session, to, bool(replace), list(own)[1:], "Pass replace := true to overwrite the model.")
    for suffix in ("", *companions.SUFFIXES):
        if suffix in own:
            _copy_table(session, own[suffix], new, suffix)
        elif replace and (stale := companions.find(session, new, suffix)):
            if suffix == "_info":
                tables.drop(session, stale)
            else:
                replication.delete_rows(session, stale)
    return str(new)


@entry
def rename(session: Session, model: str | None, to: str | None) -> str:
    own = _claimed_tables(session, model)
    hint = "To put a model in another's place, use madlib_copy with replace := true."
    new = store.claim(session, to, False, list(own)[1:], hint)
    for suffix, table in own.items():
        _move_table(session, table, new.sibling(suffix))
    if "_summary" in own:
        session.run(f"UPDATE {new.sibling('_summary').sql} SET model = {literal(str(new))}")
    return str(new)


def _claimed_tables(session: Session, model: str | None) -> dict[str, Relation]:
    """By suffix. No fit can replace them until the transaction ends."""
    table = models.model_table(session, model)
    tables.lock_name(session, table)
    companions.require_own(session, table, *companions.SUFFIXES)
    found = {suffix: companions.find(session, table, suffix) for suffix in companions.SUFFIXES}
    return {"": table, **{suffix: each for suffix, each in found.items() if each}}


def _copy_table(session: Session, table: Relation, model: Table, suffix: str) -> None:
    columns = {column.name: column.type_sql for column in catalog.columns(session, table)}
    new = model.sibling(suffix)
    existing, grants = names.find(session, new), []
    if existing and {column.name: column.type_sql for column in catalog.columns(session, existing)} != columns:
        session.notice(f"{new} has other columns than {table}, so it is made anew, and its readers must wait")
        grants = _grants(session, existing)
        tables.drop(session, existing)
    tables.make_empty(session, new, columns, _KEYS[suffix] if columns.keys() >= set(_KEYS[suffix]) else [])
    for grant in grants:
        session.run(grant)
    values = [literal(str(model)) if (suffix, name) == ("_summary", "model") else identifier(name) for name in columns]
    session.run(
        f"INSERT INTO {new.sql} ({', '.join(map(identifier, columns))}) SELECT {', '.join(values)} FROM {table.sql}"
    )


def _grants(session: Session, table: Relation) -> list[str]:
    """The statements that give a new table of this name the same privileges."""
    rows = session.rows(
        """SELECT privilege_type, is_grantable, rolname::text FROM (
               SELECT (aclexplode(coalesce(relacl, acldefault('r', relowner)))).* FROM pg_class WHERE oid = $1
           ) granted LEFT JOIN pg_roles ON pg_roles.oid = grantee""",
        table.oid,
    )
    return [
        f"GRANT {row['privilege_type']} ON {table.sql} TO {identifier(row['rolname']) if row['rolname'] else 'PUBLIC'}"
        + (" WITH GRANT OPTION" if row["is_grantable"] else "")
        for row in rows
    ]


def _move_table(session: Session, table: Relation, new: Table) -> None:
    moved: Table = table
    if table.schema != new.schema:  # By way of names that nothing in either schema has.
        indexes = session.rows("SELECT indexrelid::regclass::text AS name FROM pg_index WHERE indrelid = $1", table.oid)
        for index in indexes:
            session.run(f"ALTER INDEX {index['name']} RENAME TO {scratch_name().name}")
        moved = Table(new.schema, scratch_name().name)
        session.run(f"ALTER TABLE {table.sql} RENAME TO {moved.name}")
        session.run(f"ALTER TABLE {Table(table.schema, moved.name).sql} SET SCHEMA {identifier(new.schema)}")
    session.run(f"ALTER TABLE {moved.sql} RENAME TO {identifier(new.name)}")
