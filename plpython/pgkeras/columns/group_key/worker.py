"""The columns of group_by. Their column is that of any category."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

import numpy as np

from pgkeras.columns.category.worker import CategoryCodec
from pgkeras.columns.group_key.spec import INSTANT
from pgkeras.columns.worker.codecs import Slots


class GroupKeyCodec(CategoryCodec):
    def parse(self, value: Any) -> int:
        return super().parse(_in_utc(value) if self.part.reading == INSTANT and isinstance(value, str) else value)

    def encode(self, column: np.ndarray, out: Slots) -> None:
        """Write the codes. The slots are empty unless the rows may belong to several groups' networks."""
        out.values[:] = column[:, None]

    def encode_one(self, entry: int, out: Slots) -> None:
        out.values.fill(entry)


def _in_utc(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):  # An example is infinity.
        return f"{text}Z"
    return f"{moment.isoformat().rstrip('0') if moment.microsecond else moment.isoformat()}Z"


CODEC = GroupKeyCodec
