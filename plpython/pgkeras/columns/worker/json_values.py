"""Reading one value of a row that was given as JSON."""

from __future__ import annotations

import json
import math
import re
from typing import Any

import numpy as np
import orjson

from pgkeras.errors import DATA_EXCEPTION, DATATYPE_MISMATCH, PgKerasError, not_finite
from pgkeras.protocol import Payload

_MOMENT = re.compile(
    r"(?P<year>\d{4,7})(?P<day>-\d\d-\d\d)(?:[T ](?P<time>\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)\d*)?"
    r" ?(?:Z|UTC|(?P<sign>[-+])(?P<offset>\d\d(?::?\d\d){0,2}))?(?P<bc> BC)?"
)
_BYTEA = re.compile(r"\\x(?:[0-9a-f]{2}){4,}")
"""JSON does not tell a value's SQL type, so a bytea is recognised by its spelling."""


def parse(text: Payload | str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        hint = "Pass a table row, a JSON object such as '{\"age\": 30}', or ARRAY[1, 2, 3]."
        raise PgKerasError(DATA_EXCEPTION, "the input is not valid JSON", str(error), hint) from None


def as_text(value: Any) -> str:
    if isinstance(value, bool):  # This is ten times as fast as the encoder.
        return "true" if value else "false"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_free_text(name: str, value: Any) -> str:
    """Return a JSON value as text, with the empty text for null."""
    if isinstance(value, (list, dict)):
        raise wrong_type(name, "text", value)
    if isinstance(value, str) and _BYTEA.fullmatch(value):
        message = f'column "{name}" should be text, not bytea'
        raise PgKerasError(DATATYPE_MISMATCH, message, hint="Decode it with convert_from(..., 'UTF8').")
    return "" if value is None else as_text(value)


def as_number(name: str, value: Any, is_time: bool) -> float:
    """Return NaN for a missing value, which is null or NaN."""
    if value is None:
        return math.nan
    try:
        if isinstance(value, bool):
            raise TypeError
        number = _seconds(value.strip()) if is_time else float(value)
    except (TypeError, ValueError, AttributeError):
        expected = "a date such as 2024-01-31 or 2024-01-31T09:30:00Z" if is_time else "a number"
        raise wrong_type(name, expected, value) from None
    if math.isinf(number):
        raise not_finite(name)
    return number


def wrong_type(name: str, expected: str, value: Any) -> PgKerasError:
    """Return the error for a value of the wrong type. It does not quote the value, since the server logs errors."""
    found = {str: "this string", list: "this array", dict: "an object", bool: "a boolean"}.get(
        type(value), "this number"
    )
    message = f'column "{name}" should be {expected}, not {found}'
    return PgKerasError(DATATYPE_MISMATCH, message, hint="For a missing value, pass null.")


def _seconds(text: str) -> float:
    """Return seconds since 1970, in UTC unless the text has an offset.

    datetime would allow only the years 1 to 9999.
    """
    if text.lstrip("-+").lower() == "infinity":
        return math.inf
    match = _MOMENT.fullmatch(text)
    if match is None:
        raise ValueError(text)
    year = 1 - int(match["year"]) if match["bc"] else int(match["year"])
    microseconds = int(np.datetime64(f"{year:04d}{match['day']}T{match['time'] or '00:00'}", "us").view(np.int64))
    if match["offset"]:
        offset_parts = re.findall(r"\d\d", match["offset"])
        offset = sum(int(part) * unit for part, unit in zip(offset_parts, (3600, 60, 1), strict=False))
        microseconds += (offset if match["sign"] == "-" else -offset) * 1_000_000
    return microseconds / 1_000_000
