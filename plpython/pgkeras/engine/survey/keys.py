"""The columns of a view that are a table's key, and so identify a row rather than describe it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pgkeras.db.catalog import Column
from pgkeras.db.lineage import Origin
from pgkeras.db.session import Session
from pgkeras.engine.survey.source import Source

# A table without a primary key, as most are on Greenplum, may still number its rows from a sequence.
_KEY_COLUMNS = """
SELECT attrelid::bigint AS table, attname FROM pg_attribute
WHERE attrelid = ANY($1::oid[]) AND (
    EXISTS (SELECT 1 FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY(conkey))
    OR EXISTS (
        SELECT 1 FROM pg_depend JOIN pg_class s ON s.oid = objid AND s.relkind = 'S'
        WHERE classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = attrelid AND refobjsubid = attnum
    )
)
"""
_ROWS_FOR_AN_ID = 2
"""A join may repeat a table's key. With this many rows for each value, it is an id that the model can learn from."""


def keys_seen_through(
    session: Session, source: Source, columns: Sequence[Column], origins: Mapping[str, set[Origin]]
) -> set[str]:
    """Return the names of the columns that show a table's key, and that still tell the source's rows apart."""
    tables = {origin.table for each in origins.values() for origin in each} - {source.relation.oid}
    if not tables:
        return set()
    keys = {Origin(row["table"], row["attname"]) for row in session.rows(_KEY_COLUMNS, [*map(str, tables)])}
    by_table: dict[int, list[Column]] = {}
    for column in columns:
        for table in {origin.table for origin in origins.get(column.name, set()) & keys if column.readable}:
            by_table.setdefault(table, []).append(column)
    found = set()
    for key in {tuple(each) for each in by_table.values()}:
        listed = ", ".join(column.sql for column in key)
        groups = f"SELECT count(*) AS total {source.labelled} AND NOT ({listed}) IS NULL GROUP BY {listed}"
        if session.value(f"SELECT avg(total) < {_ROWS_FOR_AN_ID} FROM ({groups}) groups"):
            found |= {column.name for column in key}
    return found
