"""Reading the JSON that an internal function is given. Any role can call one, with anything."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from pgkeras.errors import INVALID_PARAMETER, PgKerasError


class _Fields(dict):
    def __missing__(self, key: str) -> NoReturn:
        raise malformed(f'It lacks "{key}".')


def parse(text: str | None) -> Any:
    """The document, in whose objects a missing key is a refusal."""
    with well_formed():
        return json.loads(text or "", object_pairs_hook=_Fields)


@contextmanager
def well_formed() -> Iterator[None]:
    """For a block that only takes a request apart."""
    try:
        yield
    except (TypeError, ValueError, RecursionError) as error:
        raise malformed(f"{error}.") from None


def malformed(detail: str) -> PgKerasError:
    return PgKerasError(
        INVALID_PARAMETER, "malformed request to an internal function", detail, "Use the madlib_ functions."
    )
