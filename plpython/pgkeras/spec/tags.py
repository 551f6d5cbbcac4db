"""Tags that are joined in one text, such as 'lift,garden'."""

from __future__ import annotations

from pgkeras.spec.spellings import SPACES

BETWEEN_HASHTAGS = " "
SEPARATORS = ("|", ";", ",", " / ", BETWEEN_HASHTAGS)
"""A column's separator is the first of these that suits it."""
LIST_MARKS = '[]{}"'
"""Tags are read without these, so that an array which was loaded as text gives its elements."""

_WITHOUT_LIST_MARKS = dict.fromkeys(map(ord, LIST_MARKS))


def bare(separator: str) -> str:
    """Return the one of SEPARATORS that this is, without the space that may follow it."""
    return separator if separator in SEPARATORS else separator.removesuffix(" ")


def split(text: str, separator: str) -> list[str]:
    pieces = (piece.strip(SPACES) for piece in text.translate(_WITHOUT_LIST_MARKS).split(separator))
    return [piece for piece in pieces if piece]
