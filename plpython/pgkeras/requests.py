"""Reading the JSON that an internal function is given. Any role can call one, with anything."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from pgkeras.errors import INVALID_PARAMETER, PgKerasError

Result = TypeVar("Result")

# These are the JSON types of each annotation. JSON spells a float's NaN and infinity as strings.
_JSON_TYPES: dict[str, list[type]] = {
    "str": [str],
    "int": [int],
    "bool": [bool],
    "float": [int, float, str],
    "list": [list],
    "None": [],
}


class _Fields(dict):
    def __missing__(self, key: str) -> NoReturn:
        raise malformed(f'It lacks "{key}".')


def parse(text: str | None) -> Any:
    """Parse a request into objects that refuse it if a key is missing."""
    with well_formed():
        return json.loads(text or "", object_pairs_hook=_Fields)


def apply(function: Callable[..., Result], /, *positional: Any, **named: Any) -> Result:
    """Call a function whose annotations say what it takes. Any argument may be NULL."""
    signature = inspect.signature(function)
    with well_formed():
        arguments = signature.bind(*positional, **named).arguments
    for name, value in arguments.items():
        if value is not None and not _suits(value, str(signature.parameters[name].annotation)):
            raise malformed(f'"{name}" has the wrong type.')
    return function(*positional, **named)


@contextmanager
def well_formed() -> Iterator[None]:
    """Turn an error in the block, which only takes a request apart, into a refusal of the request."""
    try:
        yield
    except (TypeError, ValueError, RecursionError) as error:
        raise malformed(f"{error}.") from None


def _suits(value: Any, annotation: str) -> bool:
    """Return whether a value has the annotated type. An annotation that JSON has no type for allows anything."""
    kinds = [alternative.partition("[")[0] for alternative in annotation.split(" | ")]
    if not all(kind in _JSON_TYPES for kind in kinds):
        return True
    return any(type(value) in _JSON_TYPES[kind] for kind in kinds)


def malformed(detail: str) -> PgKerasError:
    return PgKerasError(
        INVALID_PARAMETER, "malformed request to an internal function", detail, "Use the madlib_ functions."
    )
