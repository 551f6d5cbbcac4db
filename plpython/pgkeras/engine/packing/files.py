"""Limiting the size of buffers whose records hold whole files."""

from __future__ import annotations

from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.packing.rows import part_columns
from pgkeras.spec.encoding import Encoding

_BUFFER_BYTES = 8 * 1024**2


def rows_with_files(session: Session, encoding: Encoding, relation: Relation, most_rows: int) -> int:
    """Return how many rows a buffer may have, if a hash deals them. Asking a file's size does not read it."""
    if not encoding.files:
        return most_rows
    columns = part_columns(session, encoding, encoding.files, relation)
    sizes = " + ".join(f"coalesce(octet_length({column.sql}), 0)::bigint" for column in columns)
    mean = session.value(f"SELECT ceil(avg({sizes}))::bigint FROM {relation.sql}") or 1
    return max(1, min(most_rows, _BUFFER_BYTES // int(mean)))


def extra_rows_sql(bytes_sql: str, most_rows: int) -> str:
    """Return the number of further rows that a large value counts as, in a buffer that is filled in turn."""
    return f"coalesce(octet_length({bytes_sql}), 0) / {max(1, _BUFFER_BYTES // most_rows)}"
