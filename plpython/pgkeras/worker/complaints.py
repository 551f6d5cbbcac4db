"""Keras's exceptions, cut down to what a SQL user can act on."""

from __future__ import annotations

import re

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_PREAMBLE = re.compile(
    r".*(Exception encountered: |Exception encountered when calling [^\n]*|Error encountered:)", re.S
)
_DUMP = re.compile(r"(Arguments received by|Call arguments received|Full object config|Full config|config=\{).*", re.S)
_MAX_CHARACTERS = 400


def complaint(error: BaseException) -> str:
    """Return the innermost reason, on one line, without the config and the arguments that Keras appends."""
    text = _DUMP.sub("", _PREAMBLE.sub("", _COLOURS.sub("", str(error)), count=1))
    text = " ".join(text.split()) or type(error).__name__
    return text if len(text) <= _MAX_CHARACTERS else text[: _MAX_CHARACTERS - 3] + "..."
