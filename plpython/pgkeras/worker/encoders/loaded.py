"""The encoders that this worker has, by digest."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

from pgkeras import errors, limits
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Payload
from pgkeras.spec.encoders import EncoderName, EncoderSettings

if TYPE_CHECKING:
    from pgkeras.worker.encoders.pretrained import Pretrained

_encoders: dict[str, Pretrained] = {}
"""The longest unused comes first."""
_arriving = bytearray()


def digest_of(settings: EncoderSettings, content: Payload) -> str:
    """Models record it, so it must never change for the same encoder."""
    stated = settings.pooling, settings.normalize, settings.max_tokens, settings.lower_case, settings.tokenizer_bytes
    side = [] if settings.truncation_side == "right" else [settings.truncation_side]
    digest = hashlib.sha256("\0".join([*side, *map(str, stated), settings.prefix, ""]).encode())
    digest.update(content)
    return digest.hexdigest()


def find(digest: str) -> bool:
    _arriving.clear()
    if digest in _encoders:
        _encoders[digest] = _encoders.pop(digest)
    return digest in _encoders


def add_part(part: Payload) -> None:
    _arriving.extend(part)


def finish(name: EncoderName, settings: EncoderSettings) -> None:
    from pgkeras.worker.encoders.pretrained import Pretrained

    global _arriving
    content, _arriving = _arriving, bytearray()
    if digest_of(settings, content) != name.digest:
        raise PgKerasError(
            errors.DATA_EXCEPTION,
            f'the encoder "{name.table}" is not what was loaded',
            "Its table has been edited, or was replaced just as this statement began.",
            "Run the statement again. If that fails too, load the encoder again, with --replace.",
        )
    while len(_encoders) >= limits.MAX_ENCODERS:
        del _encoders[next(iter(_encoders))]
    _encoders[name.digest] = Pretrained(settings, memoryview(content))


def get(digest: str) -> Pretrained:
    if digest not in _encoders:
        raise PgKerasError(errors.PREREQUISITE_STATE, "the pgkeras worker has not been given the encoder")
    return _encoders[digest]
