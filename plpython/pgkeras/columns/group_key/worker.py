"""The columns of group_by. Their column is that of any category."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

import numpy as np

from pgkeras.columns.category.worker import CategoryCodec
from pgkeras.columns.group_key.spec import DATE, INSTANT, TIMESTAMP
from pgkeras.columns.worker.codecs import Slots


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
    zone = "Z" if reading == INSTANT else ""
    try:
        moment = datetime.fromisoformat(text.strip())
        moment = (moment.astimezone(UTC) if zone and moment.tzinfo else moment).replace(tzinfo=None)
    except (ValueError, OverflowError):  # An example is infinity.
        return text + zone
    if reading == DATE:
        return moment.date().isoformat()
    return (moment.isoformat().rstrip("0") if moment.microsecond else moment.isoformat()) + zone


CODEC = GroupKeyCodec
