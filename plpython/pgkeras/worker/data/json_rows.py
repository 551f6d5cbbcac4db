"""One row given as JSON, read into the same columns that a packed record gives."""

from __future__ import annotations

import json
import math
import re
import struct
from typing import Any

import numpy as np
import orjson

from pgkeras.errors import DATA_EXCEPTION, DATATYPE_MISMATCH, UNDEFINED_COLUMN, PgKerasError, nearest, not_finite
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import UNKNOWN, Array, Category, Encoding, Feature, Number, shape_text
from pgkeras.worker.data.buffers import Columns

_MOST_NAMES = 20
_MOMENT = re.compile(
    r"(?P<year>\d{4,7})(?P<day>-\d\d-\d\d)(?:[T ](?P<time>\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)\d*)?"
    r" ?(?:Z|UTC|(?P<sign>[-+])(?P<offset>\d\d(?::?\d\d){0,2}))?(?P<bc> BC)?"
)
_BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0"), "false"),
}


class RowReader:
    def __init__(self, encoding: Encoding) -> None:
        self._features = encoding.features
        self._codes = {
            feature.name: {value: code for code, value in enumerate(feature.values)}
            for feature in encoding.features
            if isinstance(feature, Category)
        }

    def read(self, text: Payload) -> Columns:
        row = _parse(text)
        if isinstance(row, str):  # How JSON spells a vector, or a varchar that holds JSON.
            row = _parse(row)
        if isinstance(row, list) and len(self._features) == 1 and isinstance(self._features[0], Array):
            row = {self._features[0].name: row}
        if not isinstance(row, dict):
            names = ", ".join(feature.name for feature in self._features[:_MOST_NAMES])
            raise PgKerasError(
                DATATYPE_MISMATCH, "the input must be a table row or a JSON object", f"The model takes: {names}."
            )
        return Columns([self._column(feature, row) for feature in self._features], [])

    def _column(self, feature: Feature, row: dict[str, Any]) -> np.ndarray:
        if feature.name not in row:
            raise _missing_columns([each.name for each in self._features], row)
        value = row[feature.name]
        if isinstance(feature, Array):
            return _array(feature, value)
        if isinstance(feature, Category):
            return np.array([self._codes[feature.name].get(_category(feature, value), UNKNOWN)])
        return np.array([math.nan if value is None else _number(feature, value)])


def _parse(text: Payload | str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        hint = "Pass a table row, a JSON object such as '{\"age\": 30}', or ARRAY[1, 2, 3]."
        raise PgKerasError(DATA_EXCEPTION, "the input is not valid JSON", str(error), hint) from None


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _category(feature: Category, value: Any) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else _as_json(value)
    if feature.reading == "boolean":
        if text.strip().lower() not in _BOOLEANS:
            raise _wrong_type(feature, "true or false", value)
        return _BOOLEANS[text.strip().lower()]
    return text.rstrip(" ") if feature.reading == "padded" else text


def _number(feature: Number, value: Any) -> float:
    try:
        if isinstance(value, bool):
            raise TypeError
        number = _seconds(value.strip()) if feature.reading == "time" else float(value)
    except (TypeError, ValueError, AttributeError):
        expected = "a date such as 2024-01-31 or 2024-01-31T09:30:00Z" if feature.reading == "time" else "a number"
        raise _wrong_type(feature, expected, value) from None
    if not math.isfinite(number):
        raise not_finite(feature.name)
    return number


def _seconds(text: str) -> float:
    """Since 1970, in UTC unless the text has an offset. Not datetime, whose years are only 1 to 9999."""
    if text.lstrip("-+").lower() == "infinity":
        return math.inf
    match = _MOMENT.fullmatch(text)
    if match is None:
        raise ValueError(text)
    year = 1 - int(match["year"]) if match["bc"] else int(match["year"])
    microseconds = int(np.datetime64(f"{year:04d}{match['day']}T{match['time'] or '00:00'}", "us").astype(np.int64))
    offset = sum(
        int(part) * unit for part, unit in zip(re.findall(r"\d\d", match["offset"] or ""), (3600, 60, 1), strict=False)
    )
    return (microseconds + (offset if match["sign"] == "-" else -offset) * 1_000_000) / 1_000_000


def _array(feature: Array, value: Any) -> np.ndarray:
    if isinstance(value, str) and value.startswith("["):
        value = _parse(value)
    try:
        items = _floats(value) if isinstance(value, list) else None
    except (TypeError, ValueError):
        raise _wrong_shape(feature, "something other than a regular array of numbers") from None
    if items is None:
        raise _wrong_shape(feature, "NULL" if value is None else "something other than an array")
    if list(items.shape) != feature.shape:
        raise _wrong_shape(feature, f"an array of shape {shape_text(items.shape)}" if items.size else "an empty array")
    if not np.isfinite(items).all():
        has_null = None in np.array(value, object)
        raise _wrong_shape(feature, "an array with a NULL element") if has_null else not_finite(feature.name)
    return items.reshape(1, -1)


def _floats(items: list[Any]) -> np.ndarray:
    try:  # A third quicker than numpy, but only for a flat list of numbers.
        return np.frombuffer(struct.pack(f"{len(items)}f", *items), np.float32)
    except (struct.error, OverflowError):
        return np.array(items, np.float32)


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


def _wrong_type(feature: Feature, expected: str, value: Any) -> PgKerasError:
    message = f'column "{feature.name}" should be {expected}, not {_as_json(value)[:60]}'
    return PgKerasError(DATATYPE_MISMATCH, message, hint="For a missing value, pass null.")


def _wrong_shape(feature: Array, found: str) -> PgKerasError:
    message = f'column "{feature.name}" should hold arrays of shape {shape_text(feature.shape)}, but a row has {found}'
    return PgKerasError(DATA_EXCEPTION, message)
