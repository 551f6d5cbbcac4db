"""Loading pretrained encoders, and applying them."""

from __future__ import annotations

import itertools

import numpy as np
import orjson

from pgkeras.columns.worker import fields
from pgkeras.spec.messages import encoders
from pgkeras.spec.messages.request import Bytes
from pgkeras.worker.data.buffers import BufferReader
from pgkeras.worker.encoders import loaded
from pgkeras.worker.handlers.context import Context

_SAMPLED_TEXTS = 1000


def check_encoder(context: Context, request: encoders.CheckEncoder) -> encoders.CheckedEncoder:
    settings = loaded.opened(request.settings, request.payload).checked_settings()
    return encoders.CheckedEncoder(settings, loaded.digest_of(settings, request.payload))


def find_encoder(context: Context, request: encoders.FindEncoder) -> encoders.Presence:
    return encoders.Presence(loaded.find(request.digest))


def put_encoder_part(context: Context, request: encoders.PutEncoderPart) -> None:
    loaded.add_part(request.payload)


def finish_encoder(context: Context, request: encoders.FinishEncoder) -> None:
    loaded.finish(request.name, request.settings)


def embed_texts(context: Context, request: encoders.EmbedTexts) -> Bytes:
    return _as_arrays(loaded.get(request.digest).embed(str(request.payload, "utf-8", "replace").split("\0")))


def embed_images(context: Context, request: encoders.EmbedImages) -> Bytes:
    spans = itertools.pairwise([0, *itertools.accumulate(request.lengths)])
    files = [bytes(request.payload[start:end]) for start, end in spans]
    return _as_arrays(loaded.get(request.digest).embed(files, request.column))


def _as_arrays(vectors: np.ndarray) -> Bytes:
    return Bytes(b";".join(b"{%b}" % orjson.dumps(each, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1] for each in vectors))


def embed_records(context: Context, request: encoders.EmbedRecords) -> Bytes:
    return Bytes(BufferReader(request.encoding, "records").varying.prepared(bytes(request.payload)))


def count_unread_texts(context: Context, request: encoders.CountUnreadTexts) -> encoders.UnreadTexts:
    records = BufferReader(request.encoding, "records").varying
    shares = {}
    for codec, field in zip(records.codecs, records.split(bytes(request.payload)).T[1::2], strict=True):
        for encoder in [] if codec.part.IS_FILE else codec.part.encoders:
            texts = [text for text in map(fields.read_text, field[:_SAMPLED_TEXTS]) if text.strip()]
            shares[codec.part.name] = loaded.get(encoder.digest).count_unread(texts) / max(1, len(texts))
    return encoders.UnreadTexts(shares)
