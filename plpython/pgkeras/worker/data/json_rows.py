"""One row given as JSON, read into the same entries that a record gives."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from pgkeras.columns.worker import json_values
from pgkeras.columns.worker.codecs import FeatureCodec
from pgkeras.errors import DATATYPE_MISMATCH, UNDEFINED_COLUMN, PgKerasError, nearest
from pgkeras.protocol import Payload

_MOST_NAMES = 20
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(_STRING + rb'|[][{},]|".*', re.DOTALL)
_KEY = re.compile(rb"\s*(" + _STRING + rb")\s*:", re.DOTALL)


class RowReader:
    def __init__(self, codecs: Sequence[FeatureCodec[Any]]) -> None:
        self._parsers = [(codec.part.name, codec.parse) for codec in codecs]
        self._names = [codec.part.name for codec in codecs]
        self._takes_bare_array = len(codecs) == 1 and codecs[0].part.IS_ARRAY
        self._takes_bare_file = len(codecs) == 1 and codecs[0].part.IS_FILE
        self._categories = [codec for codec in codecs if codec.part.IS_CATEGORICAL]
        self._texts = [codec.part.name for codec in codecs if codec.part.IS_TEXT]

    def read(self, text: Payload) -> list[Any]:
        try:
            row = json_values.parse(text)
        except PgKerasError as error:
            row = self._used_members(bytes(text))
            if row is None:
                if self._texts:
                    example = json.dumps({self._texts[0]: "..."}, ensure_ascii=False)
                    error.hint = f"Pass a table row, or the text in a JSON object such as {example}."
                raise
        if isinstance(row, str) and self._takes_bare_file and not row.lstrip().startswith("{"):
            row = {self._names[0]: row}
        if isinstance(row, str):  # A pgvector value, or a varchar that holds JSON, arrives as a string.
            text = row.encode()
            row = json_values.parse(text)
        if isinstance(row, list) and self._takes_bare_array:
            row = {self._names[0]: row}
        if not isinstance(row, dict):
            detail = f"The model takes: {', '.join(self._names[:_MOST_NAMES])}."
            raise PgKerasError(DATATYPE_MISMATCH, "the input must be a table row or a JSON object", detail)
        for codec in self._categories:
            name = codec.part.name
            if type(row.get(name)) is float and codec.needs_all_digits() and (members := _members(bytes(text))):
                row[name] = Decimal(members[name].decode())
        try:
            return [parse(row[name]) for name, parse in self._parsers]
        except KeyError:
            raise _missing_columns(self._names, row) from None

    def _used_members(self, text: bytes) -> dict[str, Any] | None:
        """Parse only the members in use.

        SQL's json allows what orjson does not, such as 1e999 or half a surrogate pair.
        """
        members = _members(text)
        if members is None:
            return None
        row = dict.fromkeys(members)
        for name in members.keys() & self._names:
            try:
                row[name] = None if members[name].strip() == b"NaN" else json_values.parse(members[name])
            except PgKerasError as error:
                error.hint = f'The fault is in the column "{name}".'
                raise
        return row


def _members(text: bytes) -> dict[str, bytes] | None:
    """Return the unparsed values of a JSON object, or None if the text does not have the outline of one."""
    text = text.strip()
    if not text.startswith(b"{"):
        return None
    members, depth, start = {}, 0, 1
    for token in _TOKEN.finditer(text):
        mark = token[0][:1]
        if depth == 1 and mark in b",}":
            key = _KEY.match(text, start, token.start())
            if key is None:
                return None
            members[_name(key[1])] = text[key.end() : token.start()]
            start = token.end()
        depth += (mark in b"{[") - (mark in b"}]")
        if depth == 0:
            return members if start == len(text) else None
    return None


def _name(key: bytes) -> str:
    try:
        return str(json_values.parse(key))
    except PgKerasError:  # No feature has a name that is not valid JSON.
        return ""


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
