"""The values of a later table that a model cannot read. A few count as missing, and a majority is an error."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras import errors
from pgkeras.db import catalog
from pgkeras.db.catalog import Stream
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.engine.survey.scans import REPEATS
from pgkeras.sources.readings.backend.expressions import Unreadable, unreadable_sql
from pgkeras.sources.readings.spec import Reading

_Checks = Sequence[tuple[Reading, Unreadable]]
_HINT = "Write them as the training rows did, make them NULL, or give the column its proper type."


def may_count(session: Session, relation: Relation) -> bool:
    """Return whether unreadable values can be counted.

    A cluster cannot count rows that come only once, so it refuses any.
    """
    return dialect(session).local_sites or not dialect(session).may_stream(session, relation)


def check_readable(session: Session, readings: Sequence[Reading], relation: Relation) -> None:
    """Give the notice or raise the error. It takes one scan, and none if no column is text that needs reading."""
    checks = _checks(session, readings, relation)
    if checks and not dialect(session).may_stream(session, relation):
        counts = f"SELECT {_counts_sql(checks)} FROM {_marked_sql(checks, relation)} OFFSET 0"
        session.rows(f"SELECT {_report_sql(session, checks)} FROM ({counts}) counts")


def checked(session: Session, readings: Sequence[Reading], relation: Relation) -> Relation:
    """Check the rows now, or if they come only once, return rows that check themselves as they are read."""
    checks = _checks(session, readings, relation)
    if not (checks and relation.comes_once and may_count(session, relation)):
        check_readable(session, readings, relation)
        return relation
    columns = catalog.columns(session, relation)
    listed = ", ".join(column.sql for column in columns)
    counts = f"{_counts_sql(checks, ' OVER ()')}, row_number() OVER () AS pgkeras_place"
    marked = _marked_sql(checks, relation, "*")
    query = f"""SELECT {listed} FROM (SELECT {listed}, {counts} FROM {marked} OFFSET 0) counts
        WHERE CASE WHEN pgkeras_place > 1 THEN true ELSE {_report_sql(session, checks)} END"""
    return Stream.of(query, columns, str(relation))


def unreadable_shares(session: Session, readings: Sequence[Reading], relation: Relation) -> dict[str, float]:
    """Return the share of all rows in which each reading meets such a value."""
    checks = _checks(session, readings, relation)
    if not checks or dialect(session).may_stream(session, relation):
        return {}
    (row,) = session.rows(f"SELECT count(*) AS total, {_counts_sql(checks)} FROM {_marked_sql(checks, relation)}")
    return {reading.name: row[f"pgkeras_unread{n}"] / (row["total"] or 1) for n, (reading, _) in enumerate(checks)}


def _checks(session: Session, readings: Sequence[Reading], relation: Relation) -> _Checks:
    """Return a check for each reading that applies. A piece that the rows give under its name needs no reading."""
    columns = {each.name: each for each in catalog.columns(session, relation) if each.readable} if readings else {}
    used = [each for each in readings if each.column in columns and each.name not in columns.keys() - {each.column}]
    return [(each, sql) for each in used if (sql := unreadable_sql(each, columns[each.column]))]


def _marked_sql(checks: _Checks, relation: Relation, *kept: str) -> str:
    marks = [
        f'{sql.condition} AS pgkeras_fails{n}, left({sql.text}, 60) COLLATE "C" AS pgkeras_text{n}'
        for n, (_, sql) in enumerate(checks)
    ]
    return f"(SELECT {', '.join([*kept, *marks])} FROM {relation.sql} OFFSET 0) marked"


def _counts_sql(checks: _Checks, window: str = "") -> str:
    return ", ".join(
        f"""min(CASE WHEN pgkeras_fails{n} THEN pgkeras_text{n} END){window} AS pgkeras_example{n},
            count(nullif(pgkeras_fails{n}, false)){window} AS pgkeras_unread{n},
            count(nullif(pgkeras_fails{n}, true)){window} AS pgkeras_read{n}"""
        for n in range(len(checks))
    )


def _report_sql(session: Session, checks: _Checks) -> str:
    """Return a condition on the counts that gives each notice, and is true unless it raises the error."""
    reports = []
    for n, (reading, _) in enumerate(checks):
        count, example = f"pgkeras_unread{n}", f"'such as ' || chr(39) || pgkeras_example{n} || chr(39)"
        message = literal(f'most values of column "{reading.name}" cannot be read as {reading.format.details}')
        detail = f"'There are ' || {count} || ' of them, ' || {example} || '.'"
        failure = f"array_to_json(ARRAY['{errors.DATATYPE_MISMATCH}', {message}, {detail}, {literal(_HINT)}])::text"
        start = literal(f'column "{reading.name}" has values that cannot be read and count as missing, ')
        notice = f"{start} || {example} || ', in ' || {count} || CASE {count} WHEN 1 THEN ' row' ELSE ' rows' END"
        reports.append(
            f"""CASE WHEN {count} = 0 THEN true
                WHEN {count} >= {REPEATS} AND {count} > pgkeras_read{n} THEN {session.internal("raise")}({failure})
                ELSE {session.internal("notice")}({notice}) END"""
        )
    return " AND ".join(reports)
