"""Requests about image files."""

from dataclasses import dataclass

from pgkeras.protocol import Payload
from pgkeras.spec.messages.codec import Message
from pgkeras.spec.messages.request import Request


@dataclass
class ImageShape(Message):
    shape: list[int]
    """These are the height and the width."""


@dataclass
class MeasureImage(Request[ImageShape]):
    column: str
    payload: Payload
