"""The SQL function that has a site's worker turn records into blocks: a run of values for each column."""

from __future__ import annotations

from pgkeras import requests
from pgkeras.db.session import Session
from pgkeras.engine.site import lifecycle
from pgkeras.spec import serialiser
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.tools import MakeBlocks


def as_blocks(session: Session, encoding: str, buffer: bytes) -> bytes:
    request = MakeBlocks(serialiser.load(Encoding, requests.parse(encoding)), buffer)
    with lifecycle.borrowed(session) as worker:
        return bytes(worker.ask(session, request).payload)
