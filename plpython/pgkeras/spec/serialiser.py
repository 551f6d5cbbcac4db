"""Dataclasses to and from JSON. Reading checks every field's type, since stored models and requests are untrusted.

A stored object holds only what SQL's JSON can: no NaN, infinity or NUL. A Message may hold those too.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import json
import math
import re
import sys
import typing
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, Union

from pgkeras.errors import DATA_EXCEPTION, PgKerasError

Loaded = TypeVar("Loaded")
_Reader = Callable[[Any], Any]

PAYLOAD = "payload"
_PLAIN_TYPES = frozenset((str, int, bool, type(None)))
_NOT_IN_SQL = re.compile("[\x00\ud800-\udfff]")


class Message:
    """The base of the dataclasses that cross between processes. A field named `payload` travels beside the JSON."""


class MismatchError(Exception):
    """A JSON value lacks the declared type. `path` grows as the error passes through the enclosing values."""

    def __init__(self, problem: str = "has the wrong type", *path: str) -> None:
        self.problem = problem
        self.path = list(path)

    def __str__(self) -> str:
        return f'"{".".join(self.path)}" {self.problem}.' if self.path else f"The whole document {self.problem}."


def dump(value: Any, stored: bool = True) -> Any:
    if hasattr(value, "__dataclass_fields__"):
        stored = not isinstance(value, Message)
        document = {"kind": value.KIND} if hasattr(value, "KIND") else {}
        for name in _field_names(value.__class__):
            item = getattr(value, name)
            document[name] = item if type(item) in _PLAIN_TYPES else dump(item, stored)
        return document
    if isinstance(value, (list, tuple)):
        return [item if type(item) in _PLAIN_TYPES else dump(item, stored) for item in value]
    if isinstance(value, dict):
        return {key: item if type(item) in _PLAIN_TYPES else dump(item, stored) for key, item in value.items()}
    return None if stored and isinstance(value, float) and not math.isfinite(value) else value


def to_json(value: Any) -> str:
    """Write JSON without \\u escapes, which only a UTF-8 database can read."""
    return json.dumps(dump(value), ensure_ascii=False)


def load(object_type: type[Loaded], document: Any) -> Loaded:
    try:
        loaded: Loaded = reader(typing.cast(Any, object_type))(document)
    except MismatchError as error:
        error.path.insert(0, object_type.__name__.lower())
        raise damaged(str(error)) from None
    return loaded


def damaged(detail: str) -> PgKerasError:
    return PgKerasError(DATA_EXCEPTION, "the stored model is damaged", detail, "Train it again, or restore it.")


def wrong_weight_size(expected: int, found: object) -> PgKerasError:
    return damaged(f"Its architecture takes {expected} bytes of weights, and it has {found}.")


@functools.cache
def reader(hint: Any, stored: bool = True) -> Callable[..., Any]:
    """Return a function that turns JSON into the type `hint`, or raises MismatchError.

    It is cached for per-row requests.
    A type may be a scalar, a Literal, Any, a dataclass, a TypedDict or a class with its own `from_json`; or a Union, a
    list or a dict of those. An abstract class stands for its subclasses, which their KIND tells apart.
    """
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return lambda value: value
    if origin is Union:
        return functools.partial(_alternative, arguments, stored)
    if origin is Literal:
        return functools.partial(_one_of, arguments)
    if origin is list:
        read = reader(arguments[0], stored)
        return lambda items: [_within(place, read, item) for place, item in enumerate(_of_type((list,), items))]
    if origin is dict:
        read = reader(arguments[1], stored)
        return lambda items: {key: _within(key, read, item) for key, item in _of_type((dict,), items).items()}
    if hint is float:
        return _finite if stored else functools.partial(_of_type, (float, int))
    if hint in _PLAIN_TYPES:
        return _sql_text if hint is str and stored else functools.partial(_of_type, (hint,))
    if not stored and not issubclass(hint, Message):
        return functools.partial(load, hint)
    if hasattr(hint, "from_json"):
        return typing.cast(_Reader, hint.from_json)
    if inspect.isabstract(hint):
        return lambda value: _alternative(_concrete_subclasses(hint), stored, value)
    return functools.partial(read_object, hint)


def read_object(object_type: Any, document: Any, payload: Any = b"") -> Any:
    """Read a dataclass or a TypedDict.

    A TypedDict keeps the keys that it does not declare, and a dataclass drops them.
    """
    if not isinstance(document, dict):
        raise MismatchError("is not an object")
    values = {}
    for name, read, is_required in _fields(object_type):
        if name in document:
            try:  # This repeats _within, to save a call for each field of a per-row request.
                values[name] = read(document[name])
            except MismatchError as error:
                error.path.insert(0, name)
                raise
        elif is_required:
            raise MismatchError("is missing", name)
    if issubclass(object_type, dict):
        return {**document, **values}
    if PAYLOAD in object_type.__dataclass_fields__:
        values.setdefault(PAYLOAD, payload)
    return object_type(**values)


@functools.cache
def _field_names(object_type: Any) -> list[str]:
    names = [field.name for field in dataclasses.fields(object_type)]
    return [name for name in names if name != PAYLOAD or not issubclass(object_type, Message)]


@functools.cache
def _fields(object_type: Any) -> list[tuple[str, _Reader, bool]]:
    """Return each field's name, its reader, and whether it is required."""
    hints, stored = typing.get_type_hints(object_type), not issubclass(object_type, Message)
    if issubclass(object_type, dict):
        return [(name, reader(hint), name in vars(object_type)["__required_keys__"]) for name, hint in hints.items()]
    required = {each.name for each in dataclasses.fields(object_type) if _has_no_default(each)}
    return [(name, reader(hints[name], stored), name in required) for name in _field_names(object_type)]


def _has_no_default(field: dataclasses.Field[Any]) -> bool:
    return field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING


def _within(key: object, read: _Reader, value: Any) -> Any:
    try:
        return read(value)
    except MismatchError as error:
        error.path.insert(0, str(key))
        raise


def _of_type(types: tuple[type, ...], value: Any) -> Any:
    if type(value) in types or (isinstance(value, types) and type(value) is not bool):
        return value
    raise MismatchError


def _one_of(choices: tuple[Any, ...], value: Any) -> Any:
    if value not in choices:
        raise MismatchError(f"is none of {', '.join(map(str, choices))}")
    return value


def _finite(value: Any) -> float:
    if not abs(_of_type((float, int), value)) <= sys.float_info.max:
        raise MismatchError("is not a finite number")
    return float(value)


def _sql_text(value: Any) -> Any:
    if _NOT_IN_SQL.search(_of_type((str,), value)):
        raise MismatchError("has a character that no SQL text can hold")
    return value


def _alternative(options: Iterable[Any], stored: bool, value: Any) -> Any:
    """Read the value as the first option that it fits. If it fits none, the first one's error is raised."""
    if value is None and type(None) in options:
        return None
    kind = value.get("kind") if isinstance(value, dict) else None
    errors = []
    for option in options:
        if option is not type(None) and getattr(option, "KIND", kind) == kind:
            try:
                return reader(option, stored)(value)
            except MismatchError as error:
                errors.append(error)
    raise errors[0] if errors else MismatchError("is of an unknown kind")


def _concrete_subclasses(base: type) -> list[type]:
    found: list[type] = []
    subclasses: list[type] = base.__subclasses__()
    for subclass in subclasses:
        found += [] if inspect.isabstract(subclass) else [subclass]
        found += _concrete_subclasses(subclass)
    return found
