"""The columns of group_by. Their column is that of any category."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import Any

import numpy as np

from pgkeras.columns.category.worker import CategoryCodec
from pgkeras.columns.group_key.spec import DATE, INSTANT, TIMESTAMP
from pgkeras.columns.worker.codecs import Slots

_DATED = re.compile(r"(?P<year>[0-9]{4,7})(?P<rest>-.{1,40}?)(?P<era> BC)?")
_CYCLE_YEARS = 400


class GroupKeyCodec(CategoryCodec):
    def parse(self, value: Any) -> int:
        is_time = self.part.reading in (DATE, TIMESTAMP, INSTANT) and isinstance(value, str)
        return super().parse(_as_key(value, self.part.reading) if is_time else value)

    def encode(self, column: np.ndarray, out: Slots) -> None:
        """Write the codes. The slots are empty unless the rows may belong to several groups' networks."""
        out.values[:] = column[:, None]

    def encode_one(self, entry: int, out: Slots) -> None:
        out.values.fill(entry)


def _as_key(text: str, reading: str) -> str:
    """Spell a time as the server does after a cast to the key's type, which drops the zone unless it has one."""
    zone, given, skipped_years = "Z" if reading == INSTANT else "", text.strip(), 0
    if dated := _DATED.fullmatch(given):  # Python lacks the years BC and from 10000, but the calendar repeats.
        year = 1 - int(dated["year"]) if dated["era"] else int(dated["year"])
        skipped_years = year - year % _CYCLE_YEARS - 5 * _CYCLE_YEARS
        given = f"{year - skipped_years}{dated['rest']}"
    try:
        moment = datetime.fromisoformat(given)
        moment = (moment.astimezone(UTC) if zone and moment.tzinfo else moment).replace(tzinfo=None)
    except (ValueError, OverflowError):  # An example is infinity.
        return text + zone
    spelt = moment.isoformat().rstrip("0") if moment.microsecond else moment.isoformat()
    year, rest = moment.year + skipped_years, spelt[4:10] if reading == DATE else spelt[4:]
    return f"{year:04}{rest}{zone}" if year > 0 else f"{1 - year:04}{rest} BC{zone}"


CODEC = GroupKeyCodec
