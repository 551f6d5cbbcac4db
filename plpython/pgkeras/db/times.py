"""Intervals and time zones, in spellings that no setting of the connection changes."""

from __future__ import annotations

from pgkeras.db.names import literal
from pgkeras.db.session import Session
from pgkeras.errors import INVALID_PARAMETER, PgKerasError

_ZONES_OF_ABBREVIATIONS = {
    "CET": "Europe/Brussels",
    "EET": "Europe/Athens",
    "MET": "Europe/Brussels",
    "WET": "Europe/Lisbon",
    **dict.fromkeys(["Etc/UTC", "GMT", "Etc/GMT"], "UTC"),
}
"""As a TimeZone, the first four of these names have summer time. After AT TIME ZONE they do not."""


_MOST_YEARS = 100
_PARTS = """
SELECT (12 * date_part('year', span) + date_part('month', span))::int AS months, date_part('day', span)::int AS days,
       date_part('epoch', span - date_trunc('day', span))::numeric AS seconds
FROM (SELECT $1::interval AS span) given
"""


def positive_interval(session: Session, text: str, argument: str) -> str:
    """Return the interval in a spelling that no IntervalStyle changes."""
    if session.value(f"SELECT $1::interval NOT BETWEEN '-{_MOST_YEARS} years' AND '{_MOST_YEARS} years'", str(text)):
        message = f"{argument} must be a positive interval of at most {_MOST_YEARS} years, not '{text}'"
        raise PgKerasError(INVALID_PARAMETER, message)
    (parts,) = session.rows(_PARTS, str(text))
    if None in parts.values() or min(parts.values()) < 0 or not any(parts.values()):
        raise PgKerasError(INVALID_PARAMETER, f"{argument} must be a positive interval, not '{text}'")
    return " ".join(f"{count} {unit}" for unit, count in parts.items() if count)


def interval_sql(text: str) -> str:
    return f"{literal(text)}::interval"


def session_zone(session: Session) -> str:
    zone: str = session.value("SELECT current_setting('TimeZone')")
    return _ZONES_OF_ABBREVIATIONS.get(zone, zone)
