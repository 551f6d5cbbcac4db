"""madlib_drop."""

from __future__ import annotations

from pgkeras.db import companions, locks, models, names, ownership, tables
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.entry import entry


@entry
def drop(session: Session, model: str | None, if_exists: bool | None) -> list[str]:
    if if_exists and names.look_up(session, model) is None:
        session.notice(f"model '{model}' does not exist, skipping")
        return []
    table = models.model_table(session, model)
    locks.lock_name(session, table)
    model_tables: dict[Relation, ownership.Purpose] = {table: ownership.MODEL}
    for suffix, purpose in companions.PURPOSES.items():
        if companion := companions.find_ours(session, table, suffix):
            model_tables[companion] = purpose
    for orphan in companions.orphans(session, table):
        if orphan.table in model_tables and (owner := companions.owner_of(session, orphan)):
            session.notice(f"{orphan.table} is kept, since it belongs to the model {owner}")
            del model_tables[orphan.table]
    tables.drop(session, model_tables)
    return [str(each) for each in model_tables]
