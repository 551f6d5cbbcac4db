"""The connection's time zone, as a name that AT TIME ZONE reads in the same way."""

from __future__ import annotations

from pgkeras.db.session import Session

_ZONES_OF_ABBREVIATIONS = {
    "CET": "Europe/Brussels",
    "EET": "Europe/Athens",
    "MET": "Europe/Brussels",
    "WET": "Europe/Lisbon",
    **dict.fromkeys(["Etc/UTC", "GMT", "Etc/GMT"], "UTC"),
}
"""As a TimeZone, the first four of these names have summer time. After AT TIME ZONE they do not."""


def session_zone(session: Session) -> str:
    zone: str = session.value("SELECT current_setting('TimeZone')")
    return _ZONES_OF_ABBREVIATIONS.get(zone, zone)
