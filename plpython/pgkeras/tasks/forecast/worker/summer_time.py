"""Finding the times that a wall clock shows twice, when summer time ends."""

from __future__ import annotations

import datetime
import functools
import zoneinfo

from pgkeras.tasks.forecast.spec.clock import YEAR

_EPOCH = datetime.datetime(2000, 1, 1)


@functools.lru_cache(maxsize=1024)
def comes_twice(time: int) -> bool:
    """Return whether the clocks of any zone show this time twice. It is in microseconds since 2000."""
    if abs(time) > 1000 * YEAR:
        return False
    first = _EPOCH + datetime.timedelta(microseconds=time)
    second, none = first.replace(fold=1), datetime.timedelta()
    return any((zone.utcoffset(first) or none) > (zone.utcoffset(second) or none) for zone in _zones())


@functools.cache
def _zones() -> list[zoneinfo.ZoneInfo]:
    return [*map(zoneinfo.ZoneInfo, zoneinfo.available_timezones())]
