"""A pretrained encoder of texts or of images, as both processes speak of it."""

from __future__ import annotations

from dataclasses import dataclass

from pgkeras import limits

POOLINGS = ("mean", "cls", "max", "last", "graph")
"""These are the ways to pool the tokens' vectors into one. With `graph`, the graph itself gives the text's vector."""
TEXT_OUTPUT = "sentence_embedding"
TOKEN_OUTPUTS = ("last_hidden_state", "token_embeddings")
"""Exporters give these names to a graph's vectors."""
TRUNCATION_SIDES = ("right", "left")
"""These name the end from which a long text loses tokens."""


def kept_text(text: str, truncation_side: str) -> str:
    """Return as much of a text as an encoder ever reads."""
    return text[-limits.MAX_TEXT_CHARACTERS :] if truncation_side == "left" else text[: limits.MAX_TEXT_CHARACTERS]


@dataclass
class EncoderSettings:
    pooling: str
    normalize: bool
    max_tokens: int
    prefix: str
    lower_case: bool
    tokenizer_bytes: int
    """An encoder's content is its tokenizer.json, which has this many bytes, and then its ONNX graph."""
    dimensions: int = 0
    truncation_side: str = "right"
    """In a request to check an encoder, this is empty if its tokenizer.json is to decide."""
    reads_images: bool = False
    """An image encoder has its preprocessing, as JSON, in the place of a tokenizer. Its graph's input tells this."""


@dataclass(frozen=True)
class EncoderName:
    """What a model stores about the encoder that it needs."""

    schema: str
    table: str
    digest: str
    """This is the SHA-256 of the settings and the content."""
    truncation_side: str = "right"
