"""madlib_import_encoder."""

from __future__ import annotations

from pgkeras import errors, limits
from pgkeras.db import encoders, names, trust
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.spec import serialiser
from pgkeras.spec.encoders import POOLINGS, TRUNCATION_SIDES, EncoderSettings
from pgkeras.spec.messages.encoders import CheckEncoder

_ONLY_FOR_TEXTS = ("max_tokens", "prefix", "lower_case", "truncation_side")


@entry
def import_encoder(
    session: Session,
    encoder: str | None,
    tokenizer_bytes: int | None,
    pooling: str | None,
    normalize: bool | None,
    max_tokens: int | None,
    prefix: str | None,
    lower_case: bool | None,
    replace: bool | None,
    truncation_side: str | None = None,
    payload: bytes | None = None,
) -> Row:
    trust.require_superuser(session, "load an encoder", "Its graph is a program, which runs as the server's user.")
    if payload is None or tokenizer_bytes is None:
        raise PgKerasError(errors.NULL_NOT_ALLOWED, "an encoder needs a graph and a tokenizer")
    if pooling not in POOLINGS:
        raise PgKerasError(errors.INVALID_PARAMETER, f"pooling must be one of: {', '.join(POOLINGS)}")
    if truncation_side not in (None, *TRUNCATION_SIDES):
        raise PgKerasError(errors.INVALID_PARAMETER, f"truncation_side must be one of: {', '.join(TRUNCATION_SIDES)}")
    if max_tokens is None or not 1 <= max_tokens <= limits.MAX_TOKENS:
        raise PgKerasError(errors.INVALID_PARAMETER, f"max_tokens must be from 1 to {limits.MAX_TOKENS}")
    table = encoders.claim(session, encoder, bool(replace))
    settings = EncoderSettings(pooling, bool(normalize), max_tokens, prefix or "", bool(lower_case), tokenizer_bytes)
    settings.truncation_side = truncation_side or ""
    with cluster_job(session) as cluster:
        checked = cluster.ask_here(CheckEncoder(settings, payload))
        encoders.store(session, table, checked.digest, checked.settings, payload)
    # Reading the encoder back makes the import fail if the encoder is unusable.
    encoders.read(session, names.existing(session, table.sql))
    hidden = ["tokenizer_bytes", *(_ONLY_FOR_TEXTS if checked.settings.reads_images else ["reads_images"])]
    shown = {key: value for key, value in serialiser.dump(checked.settings).items() if key not in hidden}
    return {"encoder": str(table), **shown, "digest": checked.digest}
