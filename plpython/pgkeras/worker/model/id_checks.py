"""Refusing an id that an embedding has no row for. Keras would wrap it round, cut it or fail without the column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgkeras.columns.spec import PADDING
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.network.architecture import Architecture
from pgkeras.spec.network.raw_inputs import raw_uses

_EXACT_IN_FLOAT32 = 2**24


class _Check(NamedTuple):
    column: str
    input: int
    positions: np.ndarray | None
    """None stands for every step of a sequence."""
    reader: str
    id_count: int


class IdChecks:
    def __init__(self, architecture: Architecture, encoding: Encoding) -> None:
        self._checks = []
        for use in raw_uses(architecture, encoding.input_shapes):
            if use.id_count is None or not use.strand.whole:
                continue
            count = min(use.id_count, _EXACT_IN_FLOAT32)
            for feature, positions in encoding.features_at(use.strand.input, use.strand.positions):
                if feature.divisor == 1:
                    is_whole_sequence = feature.IS_RAGGED and len(positions) == feature.width
                    places = None if is_whole_sequence else np.array(positions)
                    self._checks.append(_Check(feature.name, use.strand.input, places, use.reader, count))

    def require_known(self, inputs: Sequence[np.ndarray]) -> None:
        for check in self._checks:
            given = inputs[check.input]
            ids = given if check.positions is None else given.reshape(len(given), -1)[:, check.positions]
            ids = ids[ids != PADDING]
            wrong = ids[(ids < 0) | (ids >= check.id_count) | (ids != np.trunc(ids))]
            if wrong.size:
                raise PgKerasError(
                    DATA_EXCEPTION,
                    f'column "{check.column}" holds the id {wrong[np.abs(wrong).argmax()]:.8g}, '
                    f"but {check.reader} takes {check.id_count} ids, the whole numbers from 0 to {check.id_count - 1}",
                    hint="Give the layer a size above the largest id, or number the ids from 0 in a view.",
                )
