"""Converting messages to and from frames.

Reading checks every field's type, since any role can send a request to a site.
"""

from __future__ import annotations

import json
from typing import Any, TypeVar

from pgkeras import requests
from pgkeras.protocol import Frame, Header, Payload
from pgkeras.spec import serialiser
from pgkeras.spec.serialiser import PAYLOAD, Message

JsonObject = dict[str, Any]
"""This is a JSON document that only one end looks into."""

SomeMessage = TypeVar("SomeMessage", bound=Message)


def to_frame(message: Message) -> Frame:
    return Frame(serialiser.dump(message), vars(message).get(PAYLOAD, b""))


def to_header(message: Message) -> Header:
    return to_frame(message).header


def from_frame(message_type: type[SomeMessage], header: Any, payload: Payload = b"") -> SomeMessage:
    try:
        message: SomeMessage = serialiser.read_object(message_type, header, payload)
    except serialiser.MismatchError as error:
        raise requests.malformed(str(error)) from None
    return message


def to_text(message: Message) -> str:
    """Return the text in which a message travels as a SQL value."""
    return json.dumps(to_header(message))


def from_text(message_type: type[SomeMessage], text: str | None) -> SomeMessage:
    with requests.well_formed():
        return from_frame(message_type, json.loads(text or ""))
