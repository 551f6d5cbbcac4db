"""Texts that differ only in case, outer spaces or Unicode form are spellings of one value."""

from __future__ import annotations

import unicodedata

_INVISIBLE = " \t\n\r\v\f\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"


def normal_form(text: str) -> str:
    """Return the text that all the spellings of a value share. No locale changes it, and stored models depend on it."""
    if text.isascii():
        return text.strip(_INVISIBLE).lower()
    folded = unicodedata.normalize("NFKC", text).casefold()
    return unicodedata.normalize("NFKC", folded).strip(_INVISIBLE)
