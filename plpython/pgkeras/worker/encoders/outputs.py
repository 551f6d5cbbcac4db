"""Finding the output of a graph that holds its vectors, and pooling them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnxruntime

from pgkeras.spec.encoders import TEXT_OUTPUT, TOKEN_OUTPUTS, EncoderSettings
from pgkeras.worker.encoders.graphs import unusable

_NAMING_HINT = (
    f"Export the model for feature extraction. Name its tokens' vectors {TOKEN_OUTPUTS[0]} and put them first, "
    f"or name the text's vector {TEXT_OUTPUT} and use the pooling graph."
)
_POOLS = {
    "mean": lambda tokens: tokens.mean(axis=0, dtype=np.float64),
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "last": lambda tokens: tokens[-1],
    "graph": lambda vector: vector,
}


def pooled(output: np.ndarray, settings: EncoderSettings) -> np.ndarray:
    vector = np.asarray(_POOLS[settings.pooling](output), np.float64)
    if settings.normalize:
        vector /= max(float(np.sqrt(np.square(vector).sum())), 1e-12)
    if not np.isfinite(vector).all():
        raise unusable(f"Its graph gives NaN or an infinity for {'an image' if settings.reads_images else 'a text'}.")
    return vector.astype(np.float32)


def chosen(session: onnxruntime.InferenceSession, pooling: str) -> str:
    """Choose the output that holds the vectors. A stored encoder does not name it, so this choice must never change."""
    rank = _rank(pooling)
    names = [each.name for each in session.get_outputs() if len(each.shape) == rank]
    if not names:
        what, other = ("text", "mean") if rank == 2 else ("token", "graph")
        raise unusable(f"Its graph has no output with a vector for each {what}.", f"Try the pooling {other}.")
    return str(TEXT_OUTPUT if TEXT_OUTPUT in names else names[0])


def check_name(session: onnxruntime.InferenceSession, name: str) -> None:
    """Check the output's name.

    A classifier's scores and a BERT's pooler_output also have the shape of vectors.
    """
    ranks = {each.name: len(each.shape) for each in session.get_outputs()}
    is_alone = len(ranks) == 1 if ranks[name] == 2 else [*ranks.values()].count(3) == 1
    if name not in (TEXT_OUTPUT, *TOKEN_OUTPUTS) and (not is_alone or "logits" in name or name == "pooler_output"):
        raise unusable(f'Nothing shows that its graph\'s output "{name[:200]}" is an embedding.', _NAMING_HINT)


def check_results(name: str, pooling: str, results: Mapping[int, np.ndarray]) -> None:
    """Check the output's values. `results` has the output for one text, by the text's number of tokens."""
    width = next(iter(results.values())).shape[-1:]
    for tokens, result in results.items():
        expected = (1, tokens)[: _rank(pooling) - 1] + width
        if result.shape != expected or result.dtype.kind != "f" or not result.size:
            raise unusable(
                f'For a text of {tokens} tokens, its graph\'s output "{name[:200]}" is {result.dtype} of the shape '
                f"{list(result.shape)}, where floats of the shape {list(expected)} are expected.",
                _NAMING_HINT,
            )


def _rank(pooling: str) -> int:
    return 2 if pooling == "graph" else 3
