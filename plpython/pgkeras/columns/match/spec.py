"""How well two texts of a row match, such as two shops' titles for a product."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import ClassVar

from pgkeras.columns.spec import Feature
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.values import Values
from pgkeras.spec.spellings import normal_form

MEASURES = ("missing", "equal", "words", "words of the shorter", "trigrams", "words with digits")

_WORD = re.compile(r"\w+")
_DIGIT = re.compile(r"\d")


@dataclass
class Match(Feature):
    """The feature's column comes from a reading that pairs two columns. It has an input for each of MEASURES."""

    KIND: ClassVar[str] = "match"
    IS_TEXT: ClassVar[bool] = True

    @property
    def inputs(self) -> list[InputGroup]:
        return [Values(len(MEASURES))]

    @property
    def details(self) -> str:
        return "the shares of words and trigrams that both have"


def similarities(first: str, second: str) -> list[float]:
    """Return the MEASURES, each from 0 to 1. Stored models depend on every detail, which docs/text.md repeats."""
    listed = [_WORD.findall(normal_form(text)) for text in (first, second)]
    if not all(listed):
        return [1, *[0] * (len(MEASURES) - 1)]
    words = [set(each) for each in listed]
    trigrams = [{f" {word} "[start : start + 3] for word in each for start in range(len(word))} for each in words]
    with_digits = [set(filter(_DIGIT.search, each)) for each in words]
    contained = len(words[0] & words[1]) / min(map(len, words))
    return [0, float(listed[0] == listed[1]), _jaccard(*words), contained, _jaccard(*trigrams), _jaccard(*with_digits)]


def _jaccard(first: set[str], second: set[str]) -> float:
    return len(first & second) / max(1, len(first | second))
