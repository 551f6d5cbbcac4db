"""What madlib_examples stores about its table, so that a fit knows the entities and the horizon.

The record is a comment on the column as_of. A view or a query over the table leads to it too.
"""

from __future__ import annotations

import json
from dataclasses import dataclass

from pgkeras.db import keys, ownership
from pgkeras.db.dialect import write
from pgkeras.db.names import Relation, Table, literal
from pgkeras.db.session import Session
from pgkeras.spec import serialiser

AS_OF = "as_of"
OUTCOME = "outcome"

_COMMENTS = f"""
SELECT col_description(attrelid, attnum) AS comment FROM pg_attribute JOIN pg_constraint ON conrelid = attrelid
WHERE attrelid = ANY($1::oid[]) AND attname = '{AS_OF}' AND conname = '{ownership.EXAMPLES.mark}'
"""


@dataclass(frozen=True)
class Origin:
    schema: str
    entities: str
    horizon: str
    """This is an interval, spelt so that every IntervalStyle reads it alike."""


def record(session: Session, table: Relation, origin: Origin) -> None:
    if origin_of(session, table) != origin:  # Only the owner may comment, while others may refresh the rows.
        write(session, f"COMMENT ON COLUMN {table.sql}.{AS_OF} IS {literal(serialiser.to_json(origin))}")


def origin_of(session: Session, source: Relation) -> Origin | None:
    """Return the origin, if the source reads tables of examples that agree on it."""
    behind = [str(oid) for oid in keys.tables_behind(session, source)]
    comments = {row["comment"] for row in session.rows(_COMMENTS, behind)}
    try:
        (comment,) = comments
        origin: Origin = serialiser.reader(Origin)(json.loads(comment or ""))
    except (ValueError, serialiser.MismatchError):  # The user may have written another comment.
        return None
    return origin


def entities_of(origin: Origin) -> Table:
    return Table(origin.schema, origin.entities)
