"""What the catalogue says of a table's keys, and of the tables behind a view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pgkeras.db.names import Relation, identifier
from pgkeras.db.session import Session

# A key that refers to a partitioned table has a copy for each partition.
_FOREIGN_KEYS = """
SELECT conkey, confkey, confrelid::bigint AS target FROM pg_constraint WHERE contype = 'f' AND conrelid = $1::oid
AND NOT EXISTS (SELECT 1 FROM pg_inherits JOIN pg_class ON oid = inhparent WHERE inhrelid = confrelid AND relkind = 'p')
ORDER BY conname
"""
_UNIQUE_INDEXES = """
SELECT string_to_array(indkey::text, ' ')::int2[] AS numbers FROM pg_index JOIN pg_class c ON c.oid = indrelid
WHERE indrelid = $1::oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
      AND (relkind = 'p' OR NOT relhassubclass)
"""
_READ_THROUGH = """
SELECT refobjid::bigint AS oid FROM pg_rewrite r JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = r.oid
JOIN pg_class c ON c.oid = ev_class AND relkind = 'v'
WHERE ev_class = ANY($1::oid[]) AND refclassid = 'pg_class'::regclass
UNION SELECT inhrelid::bigint FROM pg_inherits WHERE inhparent = ANY($1::oid[])
"""


class ForeignKey(NamedTuple):
    columns: tuple[str, ...]
    target: int
    """This is the OID of the table that the key refers to."""
    target_columns: tuple[str, ...]


def foreign_keys(session: Session, table: Relation) -> list[ForeignKey]:
    found = (
        ForeignKey(
            _named(session, table.oid, row["conkey"]), row["target"], _named(session, row["target"], row["confkey"])
        )
        for row in session.rows(_FOREIGN_KEYS, table.oid)
    )
    return list(dict.fromkeys(found))


def are_declared_unique(session: Session, table: Relation, columns: Sequence[str]) -> bool:
    indexes = session.rows(_UNIQUE_INDEXES, table.oid)
    return any({*_named(session, table.oid, index["numbers"])} <= {*columns} for index in indexes)


def are_unique(session: Session, table: Relation, columns: Sequence[str]) -> bool:
    """Return whether no two rows have the same values, none of them NULL. Without an index, this scans the table."""
    listed = ", ".join(map(identifier, columns))
    repeated = f"SELECT 1 FROM {table.sql} WHERE ({listed}) IS NOT NULL GROUP BY {listed} HAVING count(*) > 1 LIMIT 1"
    return are_declared_unique(session, table, columns) or not session.rows(repeated)


def tables_behind(session: Session, source: Relation) -> set[int]:
    """Return the source, and all that it reads through views and inheritance."""
    found: set[int] = set()
    newest = {source.oid}
    while newest:
        found |= newest
        newest = {row["oid"] for row in session.rows(_READ_THROUGH, [str(oid) for oid in newest])} - found
    return found


def _named(session: Session, table: int, numbers: Sequence[int]) -> tuple[str, ...]:
    rows = session.rows("SELECT attnum, attname FROM pg_attribute WHERE attrelid = $1::oid", table, keep_plan=True)
    names = {row["attnum"]: row["attname"] for row in rows}
    return tuple(names[number] for number in numbers)
