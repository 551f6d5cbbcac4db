"""madlib_embed_table."""

from __future__ import annotations

from pgkeras import errors
from pgkeras.columns.backend import fields, images
from pgkeras.db import catalog, citus, encoders, hashing, names, ownership, pinning
from pgkeras.db.dialect import dialect, engine_settings
from pgkeras.db.session import Session
from pgkeras.engine.embedding import loading
from pgkeras.engine.packing.files import extra_rows_sql
from pgkeras.engine.packing.pack import grouping_by_sort
from pgkeras.engine.serving import output_table
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.sources.source import open_source
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.encoders import TextsToEmbed

_BATCH_ROWS = 1024
"""In a batch this large, many texts have the same length and can go through the graph together."""
_BUCKETS_PER_SITE = 8
_VECTORS = "embedding"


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
    relation = open_source(session, source)
    columns = catalog.columns(session, relation)
    key = catalog.pick(columns, id_column, relation, "id_column")
    text = catalog.pick(columns, text_column, relation, "text_column")
    reads_images = stored.settings.reads_images
    (images.require_bytes if reads_images else fields.require_text)(text, relation)
    if key.name == _VECTORS or key.is_array:
        message = f'column "{key.name}" cannot identify the rows, since it is an array or is named like the vectors'
        raise PgKerasError(errors.INVALID_PARAMETER, message)
    table = names.destination(session, output, replace=bool(replace))
    made = {key.name: key.type_sql, _VECTORS: "real[]"}

    sites = server.site_count(session)
    hashed = hashing.number_sql(session, f"convert_to({key.sql}::text, getdatabaseencoding())")
    bucket = f"{hashed} % {_BUCKETS_PER_SITE * sites}" if sites > 1 else "0"
    body = f"{text.sql}::bytea" if reads_images else fields.utf8_sql(session, text, stored.settings.truncation_side)
    texts = citus.rows_here(session, relation, key.sql, body)
    rows = f"SELECT {key.sql} AS id, {body} AS body, {bucket} AS bucket FROM {texts}"
    vectors = f"({session.internal('embed_texts')}($1, bodies)).value"
    window = "PARTITION BY bucket" if sites > 1 else ""
    place = f"row_number() OVER ({window})"
    if reads_images:  # A large file counts as several rows. Greenplum has no frame without an order.
        weight = f"1 + {extra_rows_sql('body', _BATCH_ROWS)}"
        place = f"sum({weight}) OVER ({window} ORDER BY bucket ROWS UNBOUNDED PRECEDING)"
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
            return int(session.execute(plan, [codec.to_text(TextsToEmbed(stored.name, text.name))]).nrows())
