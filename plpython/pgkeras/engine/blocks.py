"""A site's part in MADlib's preprocessors: its worker turns records into the blocks that a packed table holds."""

from __future__ import annotations

from pgkeras import requests
from pgkeras.db.session import Session
from pgkeras.engine.site import lifecycle
from pgkeras.entry import reply
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.tools import MakeBlocks
from pgkeras.spec.records import load

__all__ = ["Session", "as_blocks", "reply"]


def as_blocks(session: Session, encoding: str, records: bytes) -> bytes:
    request = MakeBlocks(load(Encoding, requests.parse(encoding)), records)
    return bytes(lifecycle.resting_worker().ask(session, request).payload)
