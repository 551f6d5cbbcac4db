"""madlib_import_encoder and madlib_embed_table."""

from __future__ import annotations

from pgkeras import errors, limits
from pgkeras.columns.backend import fields
from pgkeras.db import catalog, citus, encoders, names, ownership, pinning, trust
from pgkeras.db.dialect import dialect, engine_settings
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.engine.embedding import loading
from pgkeras.engine.packing.pack import grouping_by_sort
from pgkeras.engine.serving import output_table
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.spec import records
from pgkeras.spec.encoders import POOLINGS, TRUNCATION_SIDES, EncoderSettings
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.encoders import CheckEncoder, TextsToEmbed

_BATCH_ROWS = 1024
"""Enough that many texts have the same length, and can go through the graph together."""
_BUCKETS_PER_SITE = 8
_VECTORS = "embedding"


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
    encoders.read(session, names.existing(session, table.sql))  # It fails now if nobody could use it.
    shown = {key: value for key, value in records.dump(checked.settings).items() if key != "tokenizer_bytes"}
    return {"encoder": str(table), **shown, "digest": checked.digest}


@entry
def embed_table(
    session: Session,
    encoder: str | None,
    source: str | None,
    output: str | None,
    id_column: str | None,
    text_column: str | None,
    replace: bool | None,
) -> int:
    server = dialect(session)
    server.require_whole_view(session, "madlib_embed_table")
    stored = encoders.named(session, encoder)
    relation = names.existing(session, source)
    columns = catalog.columns(session, relation)
    key = catalog.pick(columns, id_column, relation, "id_column")
    text = catalog.pick(columns, text_column, relation, "text_column")
    fields.require_text(text, relation)
    if key.name == _VECTORS or key.is_array:
        message = f'column "{key.name}" cannot identify the rows, since it is an array or is named like the vectors'
        raise PgKerasError(errors.INVALID_PARAMETER, message)
    table = names.destination(session, output, replace=bool(replace))
    made = {key.name: key.type_sql, _VECTORS: "real[]"}

    sites = server.site_count(session)
    bucket = f"abs(hashtext({key.sql}::text) % {_BUCKETS_PER_SITE * sites})" if sites > 1 else "0"
    body = fields.utf8_sql(session, text, stored.settings.truncation_side)
    texts = citus.rows_here(session, relation, key.sql, body)
    rows = f"SELECT {key.sql} AS id, {body} AS body, {bucket} AS bucket FROM {texts}"
    vectors = f"({session.internal('embed_texts')}($1, bodies)).value"
    place = f"row_number() OVER ({'PARTITION BY bucket' if sites > 1 else ''})"
    query = f"""
        SELECT id, nullif(vector, '')::real[] FROM (
            SELECT ids, string_to_array({vectors}, ';') AS vectors FROM (
                SELECT array_agg(id) AS ids, array_agg(body) AS bodies FROM (
                    SELECT *, ({place} - 1) / {_BATCH_ROWS} AS n FROM ({rows}) texts
                ) numbered GROUP BY bucket, n
            ) batches OFFSET 0
        ) encoded, ROWS FROM (unnest(ids), unnest(vectors)) each_row(id, vector)"""
    with output_table.filling(session, table, ownership.EMBEDDINGS, made, relation) as empty:
        loading.pin(session, stored)
        with engine_settings(session), grouping_by_sort(session), pinning.on_sites(session):
            plan = session.prepare(f"INSERT INTO {empty.sql} {query}", ["text"])
            return int(session.execute(plan, [codec.to_text(TextsToEmbed(stored.name))]).nrows())
