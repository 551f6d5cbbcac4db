"""The SQL functions that encode texts and images on the site where they lie."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial

from pgkeras.db import encoders, pinning
from pgkeras.db.encoders import StoredEncoder
from pgkeras.db.session import Session
from pgkeras.engine.embedding import loading
from pgkeras.engine.site import lifecycle
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.encoders import (
    CountUnreadTexts,
    EmbedImages,
    EmbedRecords,
    EmbedTexts,
    RecordsToEmbed,
    TextsToEmbed,
)

_MOST_UNREAD = 0.1
_MAX_CACHED_VECTORS = 256

_cached_vectors: dict[tuple[str, bytes], str] = {}
"""The key is the digests of the encoder and of the text. The least recently used comes first."""


def hold_encoder(session: Session, encoder: str | None) -> str | None:
    return pinning.token_for(lambda: loading.pin(session, encoders.named(session, encoder)))


def embed_text(session: Session, encoder: str | None, text: bytes | None, token: str | None) -> str | None:
    """Return the text of a real[]. An image file comes after a zero byte, which no SQL text holds."""
    read, embed = partial(encoders.named, session, encoder), partial(_vector, session, text=text)
    return pinning.use(session, "encoder", encoder, token, loading.pinned(token), read, embed)


def embed_texts(session: Session, request: str | None, texts: Sequence[bytes | None]) -> str:
    asked = codec.from_text(TextsToEmbed, request)
    encoder = loading.pinned(asked.name.digest) or encoders.needed(session, asked.name)
    return _vectors(session, encoder, texts, asked.column)


def embed_records(session: Session, request: str | None, buffer: bytes) -> bytes:
    asked = codec.from_text(RecordsToEmbed, request)
    encoding = asked.encoding
    with lifecycle.borrowed(session) as worker:
        worker.collect(session)  # A fit's worker may still be compiling.
        loading.hand_over_needed(session, worker, encoding.encoders)
        if asked.warns:
            _warn_of_unread(session, worker.ask(session, CountUnreadTexts(encoding, buffer)).shares)
        return bytes(worker.ask(session, EmbedRecords(encoding, buffer)).payload)


def _warn_of_unread(session: Session, shares: Mapping[str, float]) -> None:
    for name, share in shares.items():
        if share > _MOST_UNREAD:
            session.warning(
                f'the encoder cannot read about {share:.0%} of the texts in column "{name}", as most of their tokens '
                'are unknown to it; use an encoder for their language, or the encoding "text"'
            )


def _vector(session: Session, encoder: StoredEncoder, text: bytes | None) -> str | None:
    """Return a text's vector from a cache.

    A search asks for its question's vector for every row that it compares.
    """
    if text is None:
        return None
    encoder.require_input(is_file=text.startswith(b"\0"))
    text = text.removeprefix(b"\0")
    key = encoder.digest, hashlib.sha256(text).digest()
    vector = _cached_vectors[key] = _cached_vectors.pop(key, "") or _vectors(session, encoder, [text])
    if len(_cached_vectors) > _MAX_CACHED_VECTORS:
        del _cached_vectors[next(iter(_cached_vectors))]
    return vector


def _vectors(session: Session, encoder: StoredEncoder, texts: Sequence[bytes | None], column: str | None = None) -> str:
    """Return the texts of SQL arrays with semicolons between them. NULL gives an empty one."""
    present = [text for text in texts if text is not None]
    vectors = []
    if present:
        with lifecycle.borrowed(session) as worker:
            loading.hand_over(session, worker, encoder)
            request: EmbedImages | EmbedTexts
            if encoder.settings.reads_images:
                request = EmbedImages(encoder.digest, [*map(len, present)], column, b"".join(present))
            else:
                request = EmbedTexts(encoder.digest, b"\0".join(present))
            reply = worker.ask_patiently(session, request) if len(present) == 1 else worker.ask(session, request)
        vectors = str(reply.payload, "ascii").split(";")
    in_turn = iter(vectors)
    return ";".join("" if text is None else next(in_turn) for text in texts)
