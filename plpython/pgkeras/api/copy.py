"""madlib_copy."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.db import catalog, companions, freshness, locks, models, names, ownership, store, tables
from pgkeras.db.dialect import write
from pgkeras.db.names import Destination, Relation, identifier, literal
from pgkeras.db.session import Session
from pgkeras.engine.serving.cache import Served
from pgkeras.engine.serving.dedicated import require_loadable
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError

PURPOSES = {"": ownership.MODEL, **companions.PURPOSES}


@entry
def copy(session: Session, model: str | None, to: str | None, replace: bool | None) -> str:
    """Copy a model's tables.

    The copy uses DELETE and INSERT, so a model that is there keeps its grants, and its readers are not blocked.
    """
    model_tables = claimed_tables(session, model, to_copy=True)
    served = Served(freshness.read(session, model_tables[""], None))
    new = store.claim(
        session, to, bool(replace), list(model_tables)[1:], "Pass replace := true to overwrite the model."
    )
    if (existing := names.find(session, new)) and existing.oid == model_tables[""].oid:
        raise PgKerasError(errors.INVALID_PARAMETER, f"cannot copy the model {existing} over itself")
    if existing:  # A model that cannot predict must not take the place of one that can.
        require_loadable(session, served)
    for suffix, purpose in PURPOSES.items():
        if suffix in model_tables:
            _copy_table(session, model_tables[suffix], new, suffix)
        elif replace and (stale := companions.find_ours(session, new, suffix)):
            if suffix == "_info":
                tables.drop(session, {stale: purpose})
            else:
                tables.delete_rows(session, stale, purpose)
    return str(new)


def claimed_tables(session: Session, model: str | None, to_copy: bool = False) -> dict[str, Relation]:
    """Return the model's tables by suffix. No fit can replace them until the transaction ends."""
    table = models.model_table(session, model)
    locks.lock_name(session, table, to_copy)
    companions.require_matching(session, table, *companions.SUFFIXES)
    found = {suffix: companions.find_ours(session, table, suffix) for suffix in companions.SUFFIXES}
    return {"": table, **{suffix: each for suffix, each in found.items() if each}}


def _copy_table(session: Session, table: Relation, model: Destination, suffix: str) -> None:
    new, purpose = model.sibling(suffix), PURPOSES[suffix]
    columns = {column.name: column.type_sql for column in catalog.columns(session, table)}
    if existing := names.find(session, new):  # A column that a user added to only one of the two stays theirs.
        shared = {(column.name, column.type_sql) for column in catalog.columns(session, existing)}
        columns = dict(each for each in columns.items() if purpose.is_our_column(each[0]) or each in shared)
    tables.make_empty(session, new, purpose, columns)
    values = [literal(str(model)) if (suffix, name) == ("_summary", "model") else identifier(name) for name in columns]
    listed = ", ".join(map(identifier, columns))
    write(session, f"INSERT INTO {new.sql} ({listed}) SELECT {', '.join(values)} FROM ONLY {table.sql}")
