"""Turning records into MADlib's packed layout: a block of scaled float32 for each input, then one for each target.

A target's block is int16, one-hot for classes, unless that would change its values.
"""

from __future__ import annotations

import numpy as np

from pgkeras.columns.spec import Target
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.worker.data.buffers import BufferReader
from pgkeras.worker.data.vectorizer import Vectorizer


def as_blocks(encoding: Encoding, records: Payload) -> np.ndarray:
    columns = BufferReader(encoding, "records").read(records)
    blocks = Vectorizer(encoding).inputs(columns)
    blocks += [_target_block(target, column) for target, column in zip(encoding.targets, columns.targets, strict=True)]
    return np.concatenate([block.reshape(-1).view(np.uint8) for block in blocks])


def _target_block(target: Target, column: np.ndarray) -> np.ndarray:
    if column.ndim == 1:
        if (column < 0).any():
            raise _changed(target)
        column = column[:, None] == np.arange(target.width)
    block = column.astype(np.float32 if target.packed_element_bytes == 4 else np.int16)
    if (block != column).any():
        raise _changed(target)
    return block


def _changed(target: Target) -> PgKerasError:
    message = f'column "{target.name}" gained new values while it was being packed'
    return PgKerasError(DATA_EXCEPTION, message, hint="Pack it again.")
