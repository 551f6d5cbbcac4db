"""Holding rows out by a column: the latest if it is a date or a time, and otherwise whole groups."""

from __future__ import annotations

from pgkeras.db import hashing
from pgkeras.db.catalog import Column
from pgkeras.db.session import Session
from pgkeras.db.spelling import caseless_sql, label_sql, number_sql
from pgkeras.db.times import interval_sql
from pgkeras.engine.survey.source import Source
from pgkeras.errors import DATA_EXCEPTION, PgKerasError


def held_out_sql(session: Session, source: Source, column: Column, share: float, seed: int) -> str:
    """Return a condition that about `share` of the rows meet. Some rows always do, and some do not."""
    is_time = column.type_class == "time"
    key = number_sql(column) if is_time else group_key_sql(session, column, seed)
    # The first value from the top is always taken, the last never, and the others if their middle is within the share.
    first = session.value(
        f"""SELECT min(key) FROM (
                SELECT key, total, sum(total) OVER (ORDER BY key DESC ROWS UNBOUNDED PRECEDING) AS so_far,
                       sum(total) OVER () AS in_all
                FROM (SELECT {key} AS key, count(*) AS total {source.labelled} GROUP BY 1) counted WHERE key IS NOT NULL
            ) summed WHERE so_far < in_all AND (so_far = total OR so_far - total / 2.0 <= {share} * in_all)"""
    )
    if first is None:
        message = f'validation_by needs at least two different values, and "{column.name}" has fewer'
        raise PgKerasError(DATA_EXCEPTION, message)
    return f"coalesce({key} >= {moment_sql(first) if is_time else first}, false)"


def gap_sql(session: Session, source: Source, column: Column, held_out: str, horizon: str | None) -> str:
    """Return a condition for the rows whose outcome is not known yet when the held-out period begins.

    An unknown horizon is taken to be as long as that period, but to leave at least half of the earlier time.
    """
    moment = number_sql(column)
    (span,) = session.rows(
        f"""SELECT min({moment}) AS first, min(CASE WHEN {held_out} THEN {moment} END) AS split, max({moment}) AS last
            {source.labelled}"""
    )
    if horizon is None:
        length = min(span["last"] - span["split"], (span["split"] - span["first"]) / 2)
        return f"coalesce({moment} > {moment_sql(span['split'] - length)}, false)"
    end = f"date_part('epoch', {column.value_sql} + {interval_sql(horizon)})"
    return f"coalesce({end} > {moment_sql(span['split'])}, false)"


def group_key_sql(session: Session, column: Column, seed: int) -> str:
    """Return SQL for a bigint that puts the groups in a random order.

    Equal values share one, and NULL is a group too.
    """
    if column.type_class in ("number", "time"):
        value = f"float8send({number_sql(column)} + 0)"
    else:
        text = caseless_sql(f"{column.sql}::text") if column.base == "citext" else label_sql(column)
        value = f"convert_to({text}, getdatabaseencoding())"
    return hashing.number_sql(session, f"coalesce({value}, '') || int8send({seed})")


def moment_sql(seconds: float) -> str:
    return f"'{repr(seconds).replace('inf', 'Infinity')}'::float8"
