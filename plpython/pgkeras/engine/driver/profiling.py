"""Having one worker make a model's profile, from a sample of the packed rows."""

from __future__ import annotations

from pgkeras.engine.driver.learner import Learner
from pgkeras.engine.driver.passes import Passes
from pgkeras.engine.driver.streaming import stream
from pgkeras.engine.packing.pack import SAMPLE, TRAINING, VALIDATION, Packed
from pgkeras.engine.packing.rows import record_bytes
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.profiling import BeginProfiling, Profiled

_MOST_ROWS = 10_000
_MOST_BYTES = 8 * 1024**2
"""Both limits apply to each split."""


def profiled(passes: Passes, learner: Learner, encoding: Encoding, will_train_on_all: bool) -> Profiled:
    """Every buffer is a random sample. Some are copied to the first shard, so no row passes through the driver."""
    cluster, packed, place = passes.cluster, passes.packed, passes.cluster.places[0]
    most_rows = min(_MOST_ROWS, max(2, _MOST_BYTES // record_bytes(encoding)))
    training, validation = (_first_buffers(packed, split, most_rows) for split in (TRAINING, VALIDATION))
    chosen = ", ".join(
        f"({split}, {shard}, {n}, {turn})" for turn, (split, shard, n) in enumerate(training + validation)
    )
    packed.add_buffers(
        f"""SELECT {SAMPLE} AS split, 0 AS shard, turn AS n, row_count, buffer
            FROM {packed.table.sql} JOIN (VALUES {chosen}) chosen(split, shard, n, turn) USING (split, shard, n)"""
    )
    later_rows = packed.total(VALIDATION) / packed.total(TRAINING) if will_train_on_all else 0.0
    cluster.ask([place], BeginProfiling(passes.keys[learner], encoding, len(training), most_rows, later_rows))
    passes.transfer.give([place], learner.state, ["weights"])
    return stream(cluster, packed, {place: 0}, Profiled, SAMPLE)[place]


def _first_buffers(packed: Packed, split: int, rows: int) -> list[tuple[int, int, int]]:
    buffers = packed.session.rows(
        f"SELECT shard, n, row_count FROM {packed.table.sql} WHERE split = {split} ORDER BY n, shard LIMIT {rows}"
    )
    chosen = []
    for buffer in buffers:
        if rows > 0:
            chosen.append((split, buffer["shard"], buffer["n"]))
            rows -= buffer["row_count"]
    return chosen
