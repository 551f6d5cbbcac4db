"""One row given as JSON, read into the same entries that a record gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pgkeras.errors import DATATYPE_MISMATCH, UNDEFINED_COLUMN, PgKerasError, nearest
from pgkeras.protocol import Payload
from pgkeras.worker.columns import json_values
from pgkeras.worker.columns.base import FeatureCodec

_MOST_NAMES = 20


class RowReader:
    def __init__(self, codecs: Sequence[FeatureCodec[Any]]) -> None:
        self._parsers = [(codec.part.name, codec.parse) for codec in codecs]
        self._names = [codec.part.name for codec in codecs]
        self._takes_bare_array = len(codecs) == 1 and codecs[0].part.IS_ARRAY

    def read(self, text: Payload) -> list[Any]:
        row = json_values.parse(text)
        if isinstance(row, str):  # How JSON spells a vector, or a varchar that holds JSON.
            row = json_values.parse(row)
        if isinstance(row, list) and self._takes_bare_array:
            row = {self._names[0]: row}
        if not isinstance(row, dict):
            detail = f"The model takes: {', '.join(self._names[:_MOST_NAMES])}."
            raise PgKerasError(DATATYPE_MISMATCH, "the input must be a table row or a JSON object", detail)
        try:
            return [parse(row[name]) for name, parse in self._parsers]
        except KeyError:
            raise _missing_columns(self._names, row) from None


def _missing_columns(names: list[str], row: dict[str, Any]) -> PgKerasError:
    missing = [name for name in names if name not in row]
    listed = ", ".join(f'"{name}"' for name in missing[:_MOST_NAMES])
    if len(missing) > _MOST_NAMES:
        listed += f" and {len(missing) - _MOST_NAMES} more"
    similar = nearest(missing[0], row.keys() - set(names))
    return PgKerasError(
        UNDEFINED_COLUMN,
        f"the input has no {'column' if len(missing) == 1 else 'columns'} {listed}",
        f"The model was trained with {'it' if len(missing) == 1 else 'them'}.",
        f'The input has a similar name: "{similar}".' if similar else "For a missing value, pass null.",
    )
