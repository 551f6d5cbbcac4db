"""A site's part in MADlib's preprocessors: its worker turns records into the blocks that a packed table holds."""

from __future__ import annotations

from pgkeras import requests
from pgkeras.db.session import Session
from pgkeras.engine.site.child import resting_child
from pgkeras.entry import reply

__all__ = ["Session", "as_blocks", "reply"]


def as_blocks(session: Session, encoding: str, records: bytes) -> bytes:
    return bytes(
        resting_child().ask(session, {"op": "as_blocks", "encoding": requests.parse(encoding)}, records).payload
    )
