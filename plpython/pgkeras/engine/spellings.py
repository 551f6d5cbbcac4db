"""What a statement asks of Python about spellings, since SQL's own functions follow the server and the locale."""

from __future__ import annotations

import functools
import json

from pgkeras import requests
from pgkeras.db.session import Session
from pgkeras.spec import spellings


def normal_key(session: Session, text: bytes) -> str:
    return spellings.normal_key(text.decode(errors="replace"))


def spelt_flags(session: Session, texts: bytes, values: str, any_spelling: bool) -> bytes:
    """Return a byte for each value, which is 1 if the texts have it, and one for any other. Both are JSON arrays."""
    with requests.well_formed():
        known, count = _known(values)
        flags, pending = bytearray(count + 1), [*json.loads(texts.decode(errors="replace"))]
        for item in pending:
            if isinstance(item, list):  # An array may have several dimensions.
                pending += item
            elif isinstance(item, str):
                position = known.position(item) if any_spelling else known.exact.get(item)
                flags[count if position is None else position] = 1
    return bytes(flags)


@functools.lru_cache(maxsize=8)
def _known(values: str) -> tuple[spellings.Spellings, int]:
    listed = [*map(str, json.loads(values))]
    return spellings.Spellings(listed), len(listed)
