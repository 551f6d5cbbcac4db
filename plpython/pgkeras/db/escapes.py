"""PL/Python converts parameters to the database's encoding, but not a statement's text, which it passes as UTF-8."""

from __future__ import annotations

import re
from collections.abc import Mapping

_QUOTED = re.compile(r""""(?:[^"]|"")*"|E'(?:[^'\\]|''|\\.)*'|'(?:[^']|'')*'""", re.DOTALL)


def in_ascii(sql: str, encoded: Mapping[str, bytes]) -> str:
    """Return the statement with escapes. `encoded` has the database's bytes for each character beyond ASCII."""
    in_strings = {ord(each): "".join(f"\\x{byte:02x}" for byte in data) for each, data in encoded.items()}
    in_names = {ord("\\"): "\\\\", **{ord(each): f"\\+{ord(each):06x}" for each in encoded}}

    def escaped(match: re.Match[str]) -> str:
        token = match.group()
        if token.isascii():
            return token
        if token.startswith('"'):
            return "U&" + token.translate(in_names)
        string = token if token.startswith("E") else "E" + token.replace("\\", "\\\\")
        return string.translate(in_strings)

    return _QUOTED.sub(escaped, sql)
