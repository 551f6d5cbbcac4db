"""The rows that a model's table has for its groups. Row 0 is an ordinary model's row, for the model of all the rows."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session

COLUMNS = {
    "group_number": "integer",
    "group_key": "jsonb",
    "group_rows": "bigint",
    "group_validation_rows": "bigint",
    "group_fallback": "text",
    "group_epochs": "integer",
    "group_best_epoch": "integer",
    "group_metrics": "jsonb",
    "group_validation_metrics": "jsonb",
}
FIRST_ROW = "group_number = 0"


def are_in(column_names: Collection[str]) -> bool:
    return "group_number" in column_names and "group_key" in column_names


def fit_id_of(fit_id: str, number: int) -> str:
    """Return the id of a group's row, which is the table's primary key."""
    return f"{fit_id}/{number}"


def weight_bytes(session: Session, table: Relation) -> int | None:
    size: int | None = session.value(f"SELECT sum(length(model_weights::bytea))::bigint FROM {table.only_sql}")
    return size


def weight_parts(session: Session, table: Relation, fit_id: str, part_bytes: int) -> Iterator[bytes | None]:
    """Yield the weights of all the networks in turn, some whole ones at a time. None means that the fit is gone."""
    rows = f"FROM {table.only_sql} WHERE split_part(fit_id::text, '/', 1) = {literal(fit_id)}"
    (found,) = session.rows(f"SELECT max(group_number::int) AS last, max(length(model_weights::bytea)) AS size {rows}")
    if not found["size"]:
        yield None
        return
    at_once = max(1, part_bytes // found["size"])
    for first in range(0, found["last"] + 1, at_once):
        some = f"group_number BETWEEN {first} AND {first + at_once - 1}"
        joined = f"coalesce(string_agg(CASE WHEN {some} THEN model_weights::bytea END, '' ORDER BY group_number), '')"
        yield session.value(f"SELECT {joined} {rows} HAVING count(*) > 0")
