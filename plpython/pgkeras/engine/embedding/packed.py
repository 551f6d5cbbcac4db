"""Decoding a fit's images and encoding its texts once, after packing."""

from __future__ import annotations

from pgkeras.engine.packing.pack import Packed
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.encoders import RecordsToEmbed


def embed_buffers(packed: Packed, encoding: Encoding, buffer_rows: int) -> None:
    """Replace texts and images with their vectors.

    The rows were dealt first, so no split depends on a vector's last bit.
    """
    if not (encoding.encoders or encoding.files):
        return
    session, table = packed.session, packed.table.sql
    sample = session.rows(f"SELECT split, shard, n FROM {table} ORDER BY row_count DESC, split, shard, n LIMIT 1")[0]
    request = f"CASE WHEN (split, shard, n) = ({sample['split']}, {sample['shard']}, {sample['n']}) THEN $1 ELSE $2 END"
    requests = [codec.to_text(RecordsToEmbed(encoding, warns)) for warns in (True, False)]
    with session.showing(f"pgkeras: {'reading images' if encoding.files else 'encoding texts'}"):
        session.rows(
            f"UPDATE {table} SET buffer = ({session.internal('embed_records')}({request}, buffer)).bytes", *requests
        )
    if encoding.files:  # Large files left room for only a few rows in each buffer.
        packed.join_small_buffers(buffer_rows)
