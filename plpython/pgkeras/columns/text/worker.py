"""Free text. Its column holds the texts, with an empty one for NULL."""

from __future__ import annotations

import base64
import functools
import html
import re
import unicodedata
from itertools import pairwise
from typing import Any
from zlib import crc32

import numpy as np

from pgkeras import limits
from pgkeras.columns.text.spec import HASHES, MOST_TERMS, Text
from pgkeras.columns.worker import bags
from pgkeras.columns.worker.codecs import Measurer, Slots, Tensor
from pgkeras.columns.worker.term_counts import TermMeasurer, TermScorer
from pgkeras.columns.worker.texts import TextFieldCodec
from pgkeras.spec.serialiser import damaged
from pgkeras.spec.words import DOCUMENT_CHARACTERS, EMOJI, MARKUP, UNSPACED

_WORD = re.compile(r"\w+")
_SPACED_WORD = re.compile(rf"[^\W{UNSPACED}]+")
_UNSPACED_RUN = re.compile(rf"(?=([{UNSPACED}]{{2}}|[{EMOJI}]))")
_IS_HTML = re.compile(MARKUP, re.IGNORECASE)
_INVISIBLE = re.compile(r"<(style|script)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)|<[a-z/!?][^<>]*>", re.I | re.DOTALL)
_LONGEST_WITH_MARKUP = 1000
"""A shorter text keeps its markup, which hides nothing there and may be the very thing to learn."""
_RUN_LENGTHS = (1, 2, 3, 4)
_MIXERS = np.array([0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 0x165667B1, 0xCC9E2D51])
_BUCKETS = 16
_LEAST_SPREAD = 0.05
_KNOWN_FOR_COMMON = 8
_REPORTED_FOR_KEPT = 4
"""A shard reports this many of its commonest terms for each term that the model can keep."""


def term_hashes(text: str, characters: int = limits.MAX_TEXT_CHARACTERS, reads_documents: bool = False) -> np.ndarray:
    """Hash a text's terms, perhaps with repeats. Stored models depend on every detail, which docs/text.md repeats."""
    text = text[:characters]
    if reads_documents and len(text) > _LONGEST_WITH_MARKUP and _IS_HTML.search(text):
        text = html.unescape(_INVISIBLE.sub(" ", text))
    pieces = unicodedata.normalize("NFKC", text).casefold().split()
    if not pieces:
        return np.empty(0, np.int64)
    spaced = f" {' '.join(pieces)} "
    if reads_documents and len(spaced) > DOCUMENT_CHARACTERS:
        distinct = " ".join(set(pieces))
        runs, words = set(_UNSPACED_RUN.findall(distinct)), [*set(_SPACED_WORD.findall(distinct))]
    else:
        runs = {spaced[start : start + length] for length in _RUN_LENGTHS for start in range(len(spaced) - length + 1)}
        words = _WORD.findall(spaced)
        words += [*map(" ".join, pairwise(words))]
    terms = [*runs, *words]
    hashes = np.fromiter(map(crc32, map(str.encode, terms)), np.int64, len(terms)) % HASHES
    hashes[len(runs) :] += HASHES
    return hashes


class TextCodec(TextFieldCodec[Text]):
    def hashes(self, text: str) -> np.ndarray:
        return term_hashes(text, self.part.characters, self.part.reads_documents)

    def measurer(self) -> Measurer:
        if self.part.selects_terms:
            return TermScorer(self.hashes, 2 * HASHES, _REPORTED_FOR_KEPT * MOST_TERMS)
        return TermMeasurer(self.hashes, 2 * HASHES, _REPORTED_FOR_KEPT * self.part.size)

    def encode(self, column: np.ndarray, out: Slots) -> None:
        slots, vocabulary = self.part.slots, self.vocabulary
        out.values.fill(0)
        if slots:
            out.terms.fill(0)
        for row, text in enumerate(column):
            numbers = vocabulary.numbers(self.hashes(text))[: slots or None]
            weights = vocabulary.weights[numbers]
            weights /= np.sqrt(weights @ weights)
            out.values[row, 0] = not len(numbers)
            if slots:
                out.terms[row, : len(numbers)], out.terms[row, slots : slots + len(numbers)] = numbers, weights
            else:
                out.values[row, numbers] = weights

    def as_numbers(self, column: np.ndarray) -> np.ndarray:
        """Describe each text by its count of terms, its share of common ones, and some words picked as by MinHash.

        Rare terms are not counted, since a training row has helped to make its own known, and a later row has not.
        """
        vocabulary, described = self.vocabulary, np.full((len(column), 2 + len(_MIXERS)), np.nan, np.float32)
        last_common = len(vocabulary.hashes) // _KNOWN_FOR_COMMON
        for row, text in zip(described, column, strict=True):
            if count := len(hashes := np.unique(self.hashes(text))):
                words = hashes[hashes >= HASHES] if hashes[-1] >= HASHES else hashes
                picked = words[(words[:, None] * _MIXERS % 2**32).argmin(axis=0)]
                common = np.count_nonzero(vocabulary.numbers(hashes) <= last_common)
                row[:] = count, common / count, *picked % _BUCKETS
        return described

    def put_mean(self, given: Slots, group: np.ndarray, made: Slots, rows: slice) -> None:
        made.values[rows] = bags.mean_values(given.values[group])
        if self.part.slots:
            made.terms[rows] = bags.mean_bag(given.terms[group], self.part.size)

    def corrupted(self, values: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return np.array([_garbled(text, random) for text in values], object)

    def rarities(self, column: np.ndarray, real_rows: int) -> np.ndarray:
        """Score each text by the standard deviations by which its terms' mean rarity exceeds that of the real texts."""
        weights, rarities = self.vocabulary.weights, np.full(len(column), np.nan)
        of_unknown = weights.max()
        for row, text in enumerate(column):
            if count := len(hashes := np.unique(self.hashes(text))):
                known = weights[self.vocabulary.numbers(hashes)]
                rarities[row] = (known.sum() + (count - len(known)) * of_unknown) / count
        usual = rarities[:real_rows][rarities[:real_rows] > 0]
        if not len(usual):
            return np.zeros(len(column))
        return np.asarray(np.fmax(0, (rarities - np.median(usual)) / max(usual.std(), _LEAST_SPREAD * usual.mean())))

    def coordinates(self, slots: Slots) -> list[np.ndarray]:
        """Return only the flag for a missing text. The terms enter the anomaly score through `rarities`."""
        return [slots.values[:, :1]]

    @property
    def export_guide(self) -> dict[str, Any]:
        hashes = self.vocabulary.hashes.tolist()
        return {
            "dtype": "float32",
            "shape": [self.part.size],
            "takes": "1 for each of the terms that the text has, and else 0; docs/text.md of pgkeras has the code",
            "characters": self.part.characters,
            "reads_documents": self.part.reads_documents,
            "terms": hashes + [-1] * (self.part.size - len(hashes)),
        }

    def export(self, column: Tensor) -> Slots:
        from keras import ops

        numbers = column * np.arange(1, self.part.size + 1, dtype=np.float32)
        if self.part.slots:
            numbers = ops.top_k(numbers, self.part.slots)[0]
        weights = ops.take(self.vocabulary.weights, ops.cast(numbers, "int32"))
        weights = weights / ops.maximum(ops.sqrt(ops.sum(weights * weights, 1, keepdims=True)), 1e-12)
        missing = 1 - ops.max(column, 1, keepdims=True)
        if self.part.slots:
            return Slots(missing, terms=ops.concatenate([numbers, weights], 1))
        return Slots(ops.concatenate([missing, weights], 1))

    @functools.cached_property
    def vocabulary(self) -> _Vocabulary:
        return _Vocabulary(self.part)


def _garbled(text: str, random: np.random.Generator) -> str:
    """Return the text whole in half of the cases, and otherwise with the characters of some words shuffled."""
    share, words = 2 * random.random() - 1, text.split()
    return " ".join("".join(random.permutation([*word])) if random.random() < share else word for word in words)


class _Vocabulary:
    def __init__(self, text: Text) -> None:
        self.weights = np.zeros(1 + text.size, np.float32)
        """The weights are indexed by the terms' numbers."""
        try:
            self.hashes = np.frombuffer(base64.b64decode(text.hashes), "<u4").astype(np.int64)
            self.weights[1:][np.arange(len(self.hashes))] = stored = np.frombuffer(
                base64.b64decode(text.weights), "<f4"
            )
            if not ((stored >= 1) & (stored < 1000)).all():
                raise ValueError
        except (ValueError, IndexError):
            raise damaged(f'The terms of "{text.name}" are impossible.') from None
        self._order = np.argsort(self.hashes)
        self._sorted = np.r_[self.hashes[self._order], 2**32]

    def numbers(self, hashes: np.ndarray) -> np.ndarray:
        """Return the numbers of the known terms, each once, with the rarest first."""
        hashes = np.unique(hashes)
        places = self._sorted.searchsorted(hashes)
        return np.sort(self._order[places[self._sorted[places] == hashes]])[::-1] + 1


CODEC = TextCodec
