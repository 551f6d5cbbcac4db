"""Getting an encoder into this backend's worker. Requests name one by its digest; only a trusted table supplies it."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from pgkeras.db import encoders, pinning
from pgkeras.db.encoders import StoredEncoder
from pgkeras.db.session import Session
from pgkeras.engine.site.worker import Worker
from pgkeras.spec.encoders import EncoderName
from pgkeras.spec.messages.encoders import FindEncoder, FinishEncoder, PutEncoderPart

_MAX_PINNED_BYTES = 512 * 1024**2


class _Pinned(NamedTuple):
    encoder: StoredEncoder
    parts: list[bytes]


_pinned: dict[str, _Pinned] = {}
"""The key is an encoder's digest. The least recently used comes first."""


def pin(session: Session, encoder: StoredEncoder) -> str | None:
    """Read an encoder before a query starts, where db/pinning.py needs that. Return the token for `pinned`."""
    if not pinning.is_needed(session):
        return None
    held = _pinned.pop(encoder.digest, None)
    _pinned[encoder.digest] = _Pinned(encoder, held.parts if held else list(encoders.parts(session, encoder)))
    while len(_pinned) > 1 and sum(len(part) for each in _pinned.values() for part in each.parts) > _MAX_PINNED_BYTES:
        del _pinned[next(iter(_pinned))]
    return encoder.digest


def pin_needed(session: Session, names: Iterable[EncoderName], model_schema: str) -> None:
    for name in names:
        pin(session, encoders.needed(session, name, model_schema))


def pinned(token: str | None) -> StoredEncoder | None:
    return _pinned[token].encoder if token in _pinned else None


def hand_over_needed(
    session: Session, worker: Worker, names: Iterable[EncoderName], model_schema: str | None = None
) -> None:
    for name in names:
        read = partial(encoders.needed, session, name, model_schema)
        hand_over(session, worker, pinning.read_or_pinned("encoder", name.table, read, pinned(name.digest)))


def hand_over(session: Session, worker: Worker, encoder: StoredEncoder) -> None:
    if worker.ask_patiently(session, FindEncoder(encoder.digest)).found:
        return
    held = _pinned.get(encoder.digest)
    for part in held.parts if held else encoders.parts(session, encoder):
        worker.ask_patiently(session, PutEncoderPart(part))
    worker.ask_patiently(session, FinishEncoder(encoder.name, encoder.settings))
