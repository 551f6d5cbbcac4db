"""Looking for groups of rows that share their target, which a split must keep together."""

from __future__ import annotations

from dataclasses import dataclass

from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.codec import Message
from pgkeras.spec.messages.request import Request

LARGEST_GROUP = 0.1
"""A value that a larger share of the rows has, such as NULL, does not make them a group."""


@dataclass
class BeginGrouping(Request[None]):
    """A pass over a random sample of the rows, which ends in Grouped."""

    encoding: Encoding
    table_rows: int


@dataclass
class Key(Message):
    """Features whose values repeat, and fix the target."""

    features: list[int]
    values: int
    """This is the number of different values in the sample."""


@dataclass
class Grouped(Message):
    keys: list[Key]
