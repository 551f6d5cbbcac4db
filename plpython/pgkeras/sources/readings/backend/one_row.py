"""Applying a model's readings to one row that was given as JSON."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pgkeras import errors
from pgkeras.db import pinning
from pgkeras.db.names import literal
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.spec import Reading

_REFUSED_CHARACTERS = re.compile("[\0\ud800-\udfff]")
_BEYOND_FLOATS = 10**309


class Deferred(NamedTuple):
    """A query left for PL/pgSQL, which can run one without tables on Greenplum's coordinator while Python can run none.

    So `_pgkeras_answer` runs this one, and calls again with its result, a zero byte and the row.
    """

    query: str
    marker: bytes = b""


class RowReadings:
    """The readings of one row. A row whose values already have their proper types costs no query."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        self._readings = readings
        self._select_list: str | None = None

    def applied(self, session: Session, text: bytes) -> bytes | Deferred:
        """Return the row with each reading's value at its end. Of two equal keys, a worker takes the last."""
        result, _, text = text.rpartition(b"\0")
        text, row = _as_object(text)
        pending = {number: each for number, each in enumerate(self._readings) if row and _is_pending(each, row)}
        if not pending:
            return text
        given = {name: _finite(row[name]) for reading in pending.values() for name in reading.columns}
        for name in {each.column for each in pending.values() if each.path and isinstance(row[each.column], str)}:
            given[name] = _document(name, row[name])
        document = json.dumps(_for_jsonb(given), ensure_ascii=False)
        if result:
            values = json.loads(result)
        elif pinning.may_query():
            (values,) = session.rows(self._query(session, "$1"), document, keep_plan=True)
        else:
            return Deferred(self._query(session, literal(document)))
        members = {reading.name: _finite(values[f"value{number}"]) for number, reading in pending.items()}
        return text.rstrip()[:-1] + b"," + json.dumps(members)[1:].encode()

    def _query(self, session: Session, document: str) -> str:
        if self._select_list is None:
            from pgkeras.sources.readings.backend.expressions import row_sql  # Importing this module late saves memory.

            values = []
            for number, reading in enumerate(self._readings):
                value = row_sql(session, reading.lenient(), "given")
                if reading.format.base.startswith("timestamp"):  # JSON's spelling does not depend on DateStyle.
                    value = f"to_json({value}) #>> '{{}}'"
                values.append(f"{value} AS value{number}")
            self._select_list = ", ".join(values)
        return f"SELECT {self._select_list} FROM (SELECT {document}::jsonb AS given OFFSET 0) one_row"


def _as_object(text: bytes) -> tuple[bytes, dict[str, Any]]:
    """Return the text and the members of a JSON object. The worker reports any other input."""
    try:
        row = _DECODER.decode(text.decode(errors="replace"))
        if isinstance(row, str):  # A varchar that holds JSON arrives as a string.
            text, row = row.encode(), json.loads(row)
    except json.JSONDecodeError:
        return text, {}
    return text, row if isinstance(row, dict) else {}


def _whole_number(digits: str) -> int | float:
    """Parse an integer. A long one becomes a float, since Python refuses an int of thousands of digits."""
    return int(digits) if len(digits) < 100 else float(digits)


_DECODER = json.JSONDecoder(parse_int=_whole_number)


def _is_pending(reading: Reading, row: dict[str, Any]) -> bool:
    if reading.name == reading.column:
        return not reading.format.is_read(row.get(reading.name))
    if reading.name in row:
        return False
    for name in reading.columns:
        if name not in row:
            message, hint = f'the input has no column "{name}"', "For a missing value, pass null."
            raise PgKerasError(errors.UNDEFINED_COLUMN, message, "The model was trained with it.", hint)
    return True


def _document(name: str, text: str) -> Any:
    """Return the JSON that a text column holds."""
    from pgkeras.sources.readings.backend.patterns import MISSING, as_word  # Importing this module late saves memory.

    try:
        return None if as_word(text) in MISSING else json.loads(text)
    except (ValueError, RecursionError):
        raise PgKerasError(errors.DATATYPE_MISMATCH, f'column "{name}" should be a JSON object') from None


def _for_jsonb(value: Any) -> Any:
    """Return a JSON value that jsonb takes, and that is read as the same value in a table would be."""
    if isinstance(value, dict):
        return {_for_jsonb(key): _for_jsonb(each) for key, each in value.items()}
    if isinstance(value, list):
        return [*map(_for_jsonb, value)]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else _BEYOND_FLOATS
    return _REFUSED_CHARACTERS.sub("", value) if isinstance(value, str) else value


def _finite(value: Any) -> Any:
    """Spell NaN and infinity as strings, since JSON has neither."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
