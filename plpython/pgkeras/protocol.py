"""Frames between a backend and its worker: two lengths, a JSON object, then raw bytes.

spec/messages says what they hold. Each request gets exactly one reply, in order.
A reply with an "error" key carries a PgKerasError's fields.
"""

from __future__ import annotations

import _socket as socket  # The module socket, which wraps this one, would take 0.3 MB in every connection.
import json
import os
import struct
from typing import Any, Callable, NamedTuple, Union

from pgkeras.errors import WORKER_FAILED, PgKerasError

Header = dict[str, Any]
Payload = Union[bytes, bytearray, memoryview]

PART_BYTES = 64 * 1024**2
"""Weights and optimizer state travel, and are stored, in parts of this size."""
MAX_KEPT_BYTES = 256 * 1024**2
"""One worker may keep this many bytes of encoded rows between passes."""

_LENGTHS = struct.Struct("<II")
FORK_MESSAGE = struct.Struct("ii")
"""A backend sends the fork server its process id and whether it wants Keras. It gets back a worker's id and status."""
_CREDENTIALS = struct.Struct("iII")
_OUTPUT_VALUES = 2 * 1024**2
_SMALL_BYTES = 64 * 1024
_MAX_SECTION_BYTES = 1024**3
# These skip the work that json.loads and json.dumps repeat in each call, which a row's prediction would pay four times.
_decode = json.JSONDecoder().raw_decode
_encode = json.JSONEncoder(check_circular=False).encode


class Frame(NamedTuple):
    header: Header
    payload: Payload = b""


def rows_for_outputs(width: int) -> int:
    """Return how many rows to put through a network at once, if its outputs have this many values for each row."""
    return max(1, _OUTPUT_VALUES // width)


def frame_pieces(frame: Frame) -> list[Payload]:
    """Split a frame for sending.

    A small one is one piece, since each piece wakes the reader. A large payload is not copied.
    """
    text = _encode(frame.header).encode() if frame.header else b"{}"
    head = _LENGTHS.pack(len(text), len(frame.payload)) + text
    return [head + frame.payload] if len(frame.payload) < _SMALL_BYTES else [head, frame.payload]


def read_frame(read_exactly: Callable[[int], Payload]) -> Frame:
    header_bytes, payload_bytes = _LENGTHS.unpack(read_exactly(_LENGTHS.size))
    if max(header_bytes, payload_bytes) > _MAX_SECTION_BYTES:
        raise _damaged("A section is longer than 1 GB.")
    is_small = header_bytes + payload_bytes < _SMALL_BYTES  # A small frame's sections take one read.
    body = read_exactly(header_bytes + is_small * payload_bytes)
    try:
        header, end = _decode(text := str(body[:header_bytes] if is_small else body, "utf-8"))
        if text[end:].strip():
            raise ValueError
    except (ValueError, RecursionError) as error:
        raise _damaged("The header is not JSON.") from error
    if not isinstance(header, dict):
        raise _damaged("The header is not a JSON object.")
    if not payload_bytes:
        return Frame(header)
    return Frame(header, body[header_bytes:] if is_small else read_exactly(payload_bytes))


def is_whole_frame(data: Payload) -> bool:
    return len(data) >= _LENGTHS.size and len(data) >= _LENGTHS.size + sum(_LENGTHS.unpack_from(data))


def is_same_user(connection: socket.socket) -> bool:
    """Return whether the peer has this process's user id. The sockets' directory keeps out all other users but root."""
    process, user, _ = _CREDENTIALS.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )
    return bool(process != 0 and user == os.geteuid())


def _damaged(detail: str) -> PgKerasError:
    return PgKerasError(WORKER_FAILED, "a message between the server and the worker is damaged", detail)
