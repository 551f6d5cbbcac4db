"""Reading the field of a file, from a record or from JSON."""

from __future__ import annotations

from typing import Any

from pgkeras.columns.worker import json_values

_HEADER_BYTES = 5


def is_packed(buffer: bytes, start: int = 0) -> bool:
    """Return whether the field is still as SQL wrote it, and has not been prepared."""
    return buffer.startswith((b"F", b"N"), start)


def field_end(buffer: bytes, start: int) -> int:
    if buffer.startswith(b"N", start):
        return start + 1
    return start + _HEADER_BYTES + int.from_bytes(buffer[start + 1 : start + _HEADER_BYTES], "big")


def read_file(field: bytes) -> bytes | None:
    return None if field == b"N" else field[_HEADER_BYTES:]


def parse_file(name: str, value: Any) -> bytes | None:
    """Decode a bytea from JSON, which spells it as the setting bytea_output says: in hex, or with octal escapes."""
    if value is None:
        return None
    try:
        if value.startswith("\\x"):
            return bytes.fromhex(value[2:])
        if "\\" in value:
            return bytes(value.encode("ascii").decode("unicode_escape"), "latin-1")
    except (AttributeError, ValueError):
        pass
    raise json_values.wrong_type(name, "an image file's content, as bytea", value)
