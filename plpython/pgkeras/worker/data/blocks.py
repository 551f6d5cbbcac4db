"""Records to the layout of MADlib's packed tables: each input's scaled float32, then each target's int16."""

from __future__ import annotations

import numpy as np

from pgkeras.errors import DATA_EXCEPTION, OUT_OF_RANGE, PgKerasError
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Classes, Encoding, Target
from pgkeras.worker.data.buffers import BufferReader
from pgkeras.worker.data.encoder import encode_inputs


def as_blocks(encoding: Encoding, records: Payload) -> np.ndarray:
    columns = BufferReader(encoding, "records").read(records)
    targets = [_target_block(*pair) for pair in zip(encoding.targets, columns.targets, strict=True)]
    return np.concatenate([block.reshape(-1).view(np.uint8) for block in (*encode_inputs(encoding, columns), *targets)])


def _target_block(target: Target, column: np.ndarray) -> np.ndarray:
    if isinstance(target, Classes):
        if (column < 0).any():
            raise PgKerasError(DATA_EXCEPTION, f'column "{target.name}" gained a label while it was being packed')
        return np.asarray(column[:, None] == np.arange(target.width), np.int16)
    rounded = np.trunc(column + np.copysign(0.5, column, dtype=np.float64))
    if not -(2**15) <= rounded.min() <= rounded.max() < 2**15:
        message = f'column "{target.name}" holds a value outside the range of smallint, in which targets are packed'
        raise PgKerasError(OUT_OF_RANGE, message, hint="madlib_fit takes any number as a target.")
    return np.asarray(rounded, np.int16)
