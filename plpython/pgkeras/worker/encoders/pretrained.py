"""Turning texts into vectors. A text's vector has the same bits whatever other texts come with it."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnxruntime
import tokenizers

from pgkeras.spec.encoders import EncoderSettings, kept_text
from pgkeras.worker.encoders import outputs
from pgkeras.worker.encoders.graphs import blaming_encoder, threads, unusable

_BATCH_TOKENS = 512
_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_UNKNOWN_TOKENS = ("[UNK]", "<unk>")
_PROBE = "The quick brown fox, of 1984, jumps over a lazy dog; and then? It sleeps in Paris until noon."
_PROBED_LENGTHS = (1, 2, 3, 7, 16, 33)
_PROBED_ROWS = 5

Tokens = tuple[int, ...]


class Pretrained:
    def __init__(self, settings: EncoderSettings, tokenizer_json: bytes, session: onnxruntime.InferenceSession) -> None:
        with blaming_encoder("Its tokenizer.json cannot be read"):
            tokenizer = tokenizers.Tokenizer.from_str(tokenizer_json.decode())
            tokenizer.padding = None
            side: Any = settings.truncation_side or (tokenizer.truncation and tokenizer.truncation.direction) or "right"
            tokenizer.truncation = tokenizers.Truncation(settings.max_tokens, direction=side)
            self._tokenizer = tokenizer.compile()
        self._settings = replace(settings, truncation_side=side)
        self._session = session
        self._inputs = {each.name: each.type for each in self._session.get_inputs()}
        if "input_ids" not in self._inputs or not self._inputs.keys() <= set(_INPUTS):
            raise unusable(f"Its graph takes {', '.join(self._inputs)}, where a text encoder takes input_ids.")
        self._output = outputs.chosen(self._session, settings.pooling)

    def checked_settings(self) -> EncoderSettings:
        """Return the settings with the dimensions.

        Fail unless the graph gives vectors, and takes as many tokens as it may get.
        """
        outputs.check_name(self._session, self._output)
        hint = "Try a lower max_tokens. The limit is max_position_embeddings in the model's config.json, often 512."
        with blaming_encoder(f"Its graph fails on {self._settings.max_tokens} tokens", hint):
            longest = tuple(self._tokenizer.encode(" ".join([_PROBE] * (self._settings.max_tokens // 8 + 1))).ids)
            results = {len(longest): self._outputs([longest])}
        with blaming_encoder("Its graph fails on a short text"):
            shortest = self._tokenize("a")
            results[len(shortest)] = self._outputs([shortest])
        outputs.check_results(self._output, self._settings.pooling, results)
        return replace(self._settings, dimensions=len(self._pooled(results[len(longest)][0])))

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return vectors in the shape (texts, dimensions).

        Only texts of one length go together, so that none is padded.
        """
        with blaming_encoder("It fails on a text"):
            each_tokens = [self._tokenize(text) for text in texts]
            batches = self._batches(dict.fromkeys(filter(None, each_tokens)))
            results = threads.map(self._run, batches) if len(batches) > 1 else map(self._run, batches)
            vectors = {
                tokens: vector
                for batch, result in zip(batches, results, strict=True)
                for tokens, vector in zip(batch, result, strict=True)
            }
        embedded = np.zeros((len(texts), self._settings.dimensions), np.float32)
        for row, tokens in zip(embedded, each_tokens, strict=True):
            row[:] = vectors.get(tokens, 0)
        return embedded

    def count_unread(self, texts: Sequence[str]) -> int:
        """Count the texts with more unknown tokens than known ones, as in a script that the encoder has never seen."""
        unknown = {each for each in map(self._tokenizer.token_to_id, _UNKNOWN_TOKENS) if each is not None}
        around = Counter(self._tokenize(""))
        each_tokens = (Counter(self._tokenize(text)) - around for text in texts)
        return sum(2 * sum(tokens[each] for each in unknown) > tokens.total() for tokens in each_tokens)

    def _tokenize(self, text: str) -> Tokens:
        text = (self._settings.prefix + kept_text(text, self._settings.truncation_side)).strip()
        return tuple(self._tokenizer.encode(text.lower() if self._settings.lower_case else text).ids)

    def _batches(self, distinct: dict[Tokens, None]) -> list[list[Tokens]]:
        by_length = defaultdict(list)
        for tokens in distinct:
            by_length[len(tokens)].append(tokens)
        batches = []
        for length, group in by_length.items():
            size = max(1, _BATCH_TOKENS // length) if len(group) > 1 and self._keeps_rows_apart else 1
            batches += [group[start : start + size] for start in range(0, len(group), size)]
        return batches

    @functools.cached_property
    def _keeps_rows_apart(self) -> bool:
        """Return whether a text's vector is independent of its batch.

        A quantised graph takes its scales from the whole batch.
        """
        tokens = self._tokenize(_PROBE)
        for length in (each for each in _PROBED_LENGTHS if each <= self._settings.max_tokens):
            batch = [tuple(np.resize(np.roll(tokens, -3 * row), length)) for row in range(_PROBED_ROWS)]
            alone = [self._run([each])[0] for each in batch]
            try:
                if not np.array_equal(self._run(batch), alone):
                    return False
            except Exception:  # The graph has room for one row only.
                return False
        return True

    def _run(self, batch: Sequence[Tokens]) -> list[np.ndarray]:
        return [self._pooled(output) for output in self._outputs(batch)]

    def _outputs(self, batch: Sequence[Tokens]) -> np.ndarray:
        ids = np.array(batch)
        given = ids, np.ones_like(ids), np.zeros_like(ids), np.tile(np.arange(ids.shape[1]), (len(ids), 1))
        feed = {
            name: values.astype(np.int32 if "int32" in self._inputs[name] else np.int64)
            for name, values in zip(_INPUTS, given, strict=True)
            if name in self._inputs
        }
        return np.asarray(self._session.run([self._output], feed)[0])

    def _pooled(self, output: np.ndarray) -> np.ndarray:
        return outputs.pooled(output, self._settings)
