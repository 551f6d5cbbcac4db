"""Requests about pretrained encoders. No site takes them from SQL, since a graph is a program."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to read a message, and lacks `X | None`.
from dataclasses import dataclass
from typing import Optional

from pgkeras.protocol import Payload
from pgkeras.spec.encoders import EncoderName, EncoderSettings
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.codec import Message
from pgkeras.spec.messages.request import Bytes, Request


@dataclass
class CheckedEncoder(Message):
    settings: EncoderSettings
    """These are the settings as given, with the dimensions filled in."""
    digest: str


@dataclass
class CheckEncoder(Request[CheckedEncoder]):
    """Check that the payload, an encoder's content, is safe and can encode a text."""

    settings: EncoderSettings
    payload: Payload


@dataclass
class Presence(Message):
    found: bool


@dataclass
class FindEncoder(Request[Presence]):
    """Ask whether the worker has an encoder. If it does not, it expects the encoder next, in parts."""

    digest: str


@dataclass
class PutEncoderPart(Request[None]):
    payload: Payload


@dataclass
class FinishEncoder(Request[None]):
    name: EncoderName
    settings: EncoderSettings


@dataclass
class EmbedTexts(Request[Bytes]):
    """Turn UTF-8 texts, separated by zero bytes, into the texts of SQL arrays, separated by semicolons."""

    digest: str
    payload: Payload


@dataclass
class EmbedImages(Request[Bytes]):
    """Turn image files of these lengths into the texts of SQL arrays. An error names the `column`, if it is known."""

    digest: str
    lengths: list[int]
    column: Optional[str]
    payload: Payload


@dataclass
class EmbedRecords(Request[Bytes]):
    """In a buffer of records, replace what an encoder reads with its vector, and other images with their pixels."""

    encoding: Encoding
    payload: Payload


@dataclass
class UnreadTexts(Message):
    shares: dict[str, float]
    """For each column, this is the share of its texts whose tokens are mostly unknown to its encoder."""


@dataclass
class CountUnreadTexts(Request[UnreadTexts]):
    """Count the texts in a buffer of records that their encoder cannot read."""

    encoding: Encoding
    payload: Payload


@dataclass
class TextsToEmbed(Message):
    """An argument of the SQL function that embeds a batch of texts or images."""

    name: EncoderName
    column: Optional[str] = None


@dataclass
class RecordsToEmbed(Message):
    """An argument of the SQL function that embeds a buffer."""

    encoding: Encoding
    warns: bool
    """This says whether this buffer is the sample that shows if the encoders can read the texts."""
