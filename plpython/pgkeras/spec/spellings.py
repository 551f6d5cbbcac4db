"""Texts that differ only in case, outer spaces or Unicode form are spellings of one value."""

from __future__ import annotations

import functools
import unicodedata
from collections.abc import Callable, Sequence

SPACES = " \t\n\r\v\f"
_INVISIBLE = SPACES + "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"


def normal_form(text: str) -> str:
    """Return the text that all the spellings of a value share. No locale changes it, and stored models depend on it."""
    if text.isascii():
        return text.strip(_INVISIBLE).lower()
    folded = unicodedata.normalize("NFKC", text).casefold()
    return unicodedata.normalize("NFKC", folded).strip(_INVISIBLE)


def normal_key(text: str) -> str:
    """Return the normal form in ASCII, which every database can hold. No normal form has the capital U of an escape."""
    form = normal_form(text)
    return form if form.isascii() else "".join(each if each.isascii() else f"U{ord(each):06x}" for each in form)


class Spellings:
    """An index that finds a text among some values, however it is spelt.

    If several values have the text's normal form, its case must tell which one is meant.
    """

    def __init__(self, values: Sequence[str | None]) -> None:
        self._values = values
        self.exact = {value: position for position, value in enumerate(values)}

    def position(self, text: str) -> int | None:
        position = self.exact.get(text)
        if position is None:
            position = self.by_key.get(normal_key(text))
        return self.by_trimmed.get(text.strip(SPACES)) if position is None else position

    @functools.cached_property
    def by_key(self) -> dict[str, int]:
        """Return the position of each value whose `normal_key` no other value has."""
        return self._unambiguous(normal_key)

    @functools.cached_property
    def by_trimmed(self) -> dict[str, int]:
        """Return the positions of the values that share a `normal_key`, by their text without outer spaces."""
        found = set(self.by_key.values())
        trimmed = self._unambiguous(lambda value: value.strip(SPACES))
        return {text: position for text, position in trimmed.items() if position not in found}

    def _unambiguous(self, key_of: Callable[[str], str]) -> dict[str, int]:
        positions: dict[str, int | None] = {}
        for position, value in enumerate(self._values):
            if value is not None:
                key = key_of(value)
                positions[key] = None if key in positions else position
        return {key: position for key, position in positions.items() if position is not None}
