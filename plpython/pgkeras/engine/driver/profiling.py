"""Having one worker make a model's profile, from a sample of the packed rows."""

from __future__ import annotations

from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.driver.passes import Passes
from pgkeras.engine.driver.streaming import stream
from pgkeras.engine.packing.pack import SAMPLE, TRAINING, VALIDATION, Packed
from pgkeras.engine.packing.rows import record_bytes
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.profiling import BeginProfiling, Profiled

_MOST_ROWS = 10_000
_MOST_BYTES = 8 * 1024**2
"""Both limits apply to each split."""


class Sample:
    """A sample of buffers, each of which is random. They are copied to the first shard, so no row passes the driver."""

    def __init__(self, packed: Packed, encoding: Encoding) -> None:
        self._most_rows = min(_MOST_ROWS, max(2, _MOST_BYTES // record_bytes(encoding)))
        training, validation = (_first_buffers(packed, split, self._most_rows) for split in (TRAINING, VALIDATION))
        chosen = ", ".join(
            f"({split}, {shard}, {n}, {turn})" for turn, (split, shard, n) in enumerate(training + validation)
        )
        packed.add_buffers(
            f"""SELECT {SAMPLE} AS split, 0 AS shard, turn AS n, row_count, buffer
                FROM {packed.table.sql} JOIN (VALUES {chosen}) chosen(split, shard, n, turn) USING (split, shard, n)"""
        )
        self._training_buffers = len(training)
        self._validation_ratio = packed.total(VALIDATION) / packed.total(TRAINING)

    def profiled(
        self,
        passes: Passes,
        learner: Learner,
        encoding: Encoding,
        trained_on_all: bool = False,
        state: State | None = None,
    ) -> Profiled:
        """Make the learner's profile.

        If `state` is given, it is an earlier state to use in the place of the present one.
        """
        place, later_rows = passes.cluster.places[0], self._validation_ratio if trained_on_all else 0.0
        request = BeginProfiling(passes.keys[learner], encoding, self._training_buffers, self._most_rows, later_rows)
        passes.cluster.ask([place], request)
        passes.transfer.give([place], state or learner.state, ["weights"])
        return stream(passes.cluster, passes.packed, {place: 0}, Profiled, SAMPLE)[place]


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
