"""Dataclasses to and from JSON, with every field's type checked: stored JSON is untrusted."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import json
import math
import re
import sys
import typing
from typing import Any, TypeVar, Union

from pgkeras.errors import DATA_EXCEPTION, PgKerasError

Record = TypeVar("Record")


def dump(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        tag = {"kind": value.KIND} if hasattr(value, "KIND") else {}
        return {**tag, **{field.name: dump(getattr(value, field.name)) for field in dataclasses.fields(value)}}
    if isinstance(value, dict):
        return {key: dump(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [dump(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value  # JSON has no NaN.


def to_json(value: Any) -> str:
    """Without escapes for other alphabets, which only a UTF-8 database can read."""
    return json.dumps(dump(value), ensure_ascii=False)


def load(record_type: type[Record], document: Any) -> Record:
    record: Record = _load(record_type, document, record_type.__name__.lower())
    return record


def damaged(detail: str) -> PgKerasError:
    return PgKerasError(DATA_EXCEPTION, "the stored model is damaged", detail, "Train it again, or restore it.")


def wrong_weight_size(expected: int, found: object) -> PgKerasError:
    return damaged(f"Its architecture takes {expected} bytes of weights, and it has {found}.")


def _load(expected: Any, value: Any, path: str) -> Any:
    if expected in (float, int, bool, str):  # First, since a vocabulary has thousands.
        return _scalar(expected, value, path)
    origin, options = typing.get_origin(expected), typing.get_args(expected)
    if origin is Union:
        if type(value) is str and options[0] is str:
            return _scalar(str, value, path)
        return _load(_alternative(options, value, path), value, path)
    if origin is list and isinstance(value, list):
        return [_load(options[0], item, path) for item in value]
    if hasattr(expected, "from_json"):  # A record with rules of its own.
        return expected.from_json(value)
    if inspect.isabstract(expected):
        return _load(_alternative(_concrete_subclasses(expected), value, path), value, path)
    if isinstance(expected, type) and dataclasses.is_dataclass(expected) and isinstance(value, dict):
        hints = _hints(expected)
        fields = {name: _load(hints[name], value[name], f"{path}.{name}") for name in hints if name in value}
        try:
            return expected(**fields)
        except TypeError:
            raise damaged(f"A field of {path} is missing.") from None
    return _scalar(expected, value, path)


def _scalar(expected: Any, value: Any, path: str) -> Any:
    if expected is float and type(value) in (int, float) and abs(value) <= sys.float_info.max:
        return float(value)
    if isinstance(value, str) and re.search("[\x00\ud800-\udfff]", value):
        raise damaged(f"{path} has a character that no SQL text can hold.")
    if expected is not float and type(value) is expected:
        return value
    raise damaged(f"{path} has a value of the wrong type.")


def _alternative(options: tuple[Any, ...], value: Any, path: str) -> Any:
    if value is None and type(None) in options:
        return type(None)
    kind = value.get("kind") if isinstance(value, dict) else None
    for option in options:
        if getattr(option, "KIND", kind) == kind:
            return option
    raise damaged(f"{path} is of an unknown kind.")


def _concrete_subclasses(base: type) -> tuple[type, ...]:
    found: list[type] = []
    subclasses: list[type] = base.__subclasses__()
    for subclass in subclasses:
        found += [] if inspect.isabstract(subclass) else [subclass]
        found += _concrete_subclasses(subclass)
    return tuple(found)


@functools.cache
def _hints(record_type: type) -> dict[str, Any]:
    hints = typing.get_type_hints(record_type)
    return {field.name: hints[field.name] for field in dataclasses.fields(record_type)}
