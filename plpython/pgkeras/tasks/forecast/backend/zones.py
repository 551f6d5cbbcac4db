"""Finding the time zone whose wall clock a timestamptz column follows."""

from __future__ import annotations

from collections import Counter

from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.db.times import session_zone

_FAMILIAR_ZONES = (
    *("Europe/Berlin", "Europe/London", "Europe/Athens", "Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
    *("America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles", "America/Halifax"),
)
"""Many zones share their rules, and a message should name one that its reader knows."""
_OPENINGS = 400
_QUARTERS_IN_DAY = 96
_LEAST_SHARE = 0.6
_NEARLY_ALL = 0.97


def hours_sql(time_sql: str) -> str:
    """Return an aggregate with a bit for each hour of the day that the times use, in the connection's zone."""
    return f"bit_or(CASE WHEN isfinite({time_sql}) THEN 1 << date_part('hour', {time_sql})::int END)"


def found_zone(session: Session, source: Relation, time_sql: str, hours: int) -> str:
    """Return the connection's zone, unless summer time shows that the days open at a fixed time in another.

    `hours` is the result of hours_sql. Times that use one hour of the day, or all of them, need no search.
    """
    connection_zone = session_zone(session)
    if bin(hours).count("1") in (0, 1, 24):
        return connection_zone
    rows = session.rows(
        f"""SELECT round(date_part('epoch', moment))::bigint AS second,
                   {_quarter_sql("moment", literal(connection_zone))} AS quarter
            FROM (
                SELECT moment, lag(moment) OVER (ORDER BY moment) AS previous
                FROM (SELECT DISTINCT {time_sql} AS moment FROM {source.sql} WHERE isfinite({time_sql})) moments
            ) pairs WHERE moment - previous > interval '4 hours' ORDER BY moment DESC LIMIT {_OPENINGS}"""
    )
    counts = Counter(row["quarter"] for row in rows)
    # Seen from the wrong zone, the opening time has two values that lie an hour apart.
    pairs = [(count, counts[(quarter + 4) % _QUARTERS_IN_DAY]) for quarter, count in counts.items()]
    both = max((sum(pair) for pair in pairs if all(pair)), default=0)
    if not both or both < _LEAST_SHARE * len(rows):
        return connection_zone
    (best,) = session.rows(
        f"""SELECT zone, count(*) AS openings FROM (
                SELECT zone, {_quarter_sql("to_timestamp(second::float8)", "zone")} AS quarter
                FROM unnest(string_to_array($1, ',')) second, (
                    SELECT name AS zone FROM pg_timezone_names WHERE name ~ '^(UTC$|[A-Z][a-z]+/)' AND name !~ '^Etc'
                ) zones
            ) seen GROUP BY zone, quarter
            ORDER BY openings DESC, zone <> 'UTC', quarter <> 0, nullif(strpos($2, zone), 0), zone COLLATE "C"
            LIMIT 1""",
        ",".join(str(row["second"]) for row in rows),
        ",".join(_FAMILIAR_ZONES),
    )
    is_better = best["openings"] > max(counts.values()) and best["openings"] >= _NEARLY_ALL * both
    return str(best["zone"]) if is_better else connection_zone


def _quarter_sql(moment: str, zone: str) -> str:
    """Return SQL for the nearest quarter of an hour of the day."""
    return f"round(date_part('epoch', ({moment} AT TIME ZONE {zone})::time) / 900)::int % {_QUARTERS_IN_DAY}"
