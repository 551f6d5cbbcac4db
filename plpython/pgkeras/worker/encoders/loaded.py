"""The encoders that this worker has, by digest."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING, Any

from pgkeras import errors, limits
from pgkeras.errors import PgKerasError
from pgkeras.protocol import Payload
from pgkeras.spec.encoders import EncoderName, EncoderSettings
from pgkeras.spec.images import PIXELS_INPUT

if TYPE_CHECKING:
    from pgkeras.worker.encoders.pretrained import Pretrained
    from pgkeras.worker.encoders.vision import ImageEncoder

_encoders: dict[str, Pretrained | ImageEncoder] = {}
"""The least recently used encoder comes first."""
_arriving = bytearray()


def digest_of(settings: EncoderSettings, content: Payload) -> str:
    """Return the encoder's digest. Models store it, so it must never change for the same encoder."""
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


def opened(settings: EncoderSettings, content: Payload) -> Pretrained | ImageEncoder:
    from pgkeras.worker.encoders.graphs import open_graph
    from pgkeras.worker.encoders.pretrained import Pretrained
    from pgkeras.worker.encoders.vision import ImageEncoder

    view = memoryview(content)
    session = open_graph(bytes(view[settings.tokenizer_bytes :]))
    reads_images = [each.name for each in session.get_inputs()] == [PIXELS_INPUT]
    return (ImageEncoder if reads_images else Pretrained)(settings, bytes(view[: settings.tokenizer_bytes]), session)


def finish(name: EncoderName, settings: EncoderSettings) -> None:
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
    _encoders[name.digest] = opened(settings, content)


def get(digest: str) -> Any:
    """Return a Pretrained or an ImageEncoder. The caller knows which, from the encoder's settings."""
    if digest not in _encoders:
        raise PgKerasError(errors.PREREQUISITE_STATE, "the pgkeras worker has not been given the encoder")
    return _encoders[digest]
