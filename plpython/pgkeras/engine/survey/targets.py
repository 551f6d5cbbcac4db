"""Counting the rows that have a target, and what is said of them."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError


def count_rows(session: Session, relation: Relation, steady: Relation, target: Column) -> int:
    """Count the rows of `steady`, known to the user as `relation`, that have a target. There must be some."""
    name = target.name
    row = session.rows(f"SELECT count(*) AS total, count({target.value_sql}) AS labelled FROM {steady.sql}")[0]
    if row["total"] == 0:
        raise errors.empty_table(relation)
    if row["labelled"] == 0:
        raise PgKerasError(errors.DATA_EXCEPTION, f'the target "{name}" is NULL in every row of {relation}')
    if row["labelled"] < row["total"]:
        session.notice(f'skipped {plural(row["total"] - row["labelled"], "row")} of {relation} where "{name}" is NULL')
    return int(row["labelled"])


def note_unknown_labels(session: Session, rows: int, noun: str) -> None:
    if rows:
        session.notice(
            f"{plural(rows, noun)} with a label that training never saw: counted as wrong, and left out of the loss"
        )


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def only_one_value(column: Column, value: str) -> PgKerasError:
    message = f'the target "{column.name}" has only one distinct value, {value}, so there is nothing to learn'
    return PgKerasError(errors.DATA_EXCEPTION, message)
