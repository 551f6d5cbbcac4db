"""Which buffers a round reads, and in what order. That is the same for every shard."""

from __future__ import annotations

import struct

from pgkeras.db.hashing import hash_bytes
from pgkeras.engine.packing.pack import Packed
from pgkeras.spec.messages.passes import Cut
from pgkeras.spec.seeds import derived_seed


class Buffers:
    def __init__(self, packed: Packed) -> None:
        self._packed = packed
        self._rows: dict[int, dict[int, int]] = {}
        """These are the row counts by split and buffer number, summed over the shards."""

    def cuts(self, split: int, order_seed: int | None = None, round_number: int = 0, rounds: int = 1) -> list[Cut]:
        """Return the part of each buffer that a round reads.

        The buffers lie end to end, and each round takes an equal share.
        """
        rows = self._rows_by_number(split)
        order = sorted(rows)
        if order_seed is not None:
            order.sort(key=lambda n: hash_bytes(self._packed.session, struct.pack(">qq", n, order_seed)))
        total = sum(rows.values())
        start, stop = total * round_number // rounds, total * (round_number + 1) // rounds
        cuts = []
        for n in order:
            if max(start, 0) < min(stop, rows[n]):
                cuts.append(Cut(n, max(start, 0) / rows[n], min(stop, rows[n]) / rows[n], derived_seed(order_seed, n)))
            start, stop = start - rows[n], stop - rows[n]
        return cuts

    def _rows_by_number(self, split: int) -> dict[int, int]:
        if split not in self._rows:
            counts = self._packed.session.rows(
                f"SELECT n, sum(row_count) AS total FROM {self._packed.table.sql} WHERE split = {split} GROUP BY n"
            )
            self._rows[split] = {row["n"]: row["total"] for row in counts}
        return self._rows[split]
