"""Joining the weights of several ensembles into those of the one network that averages them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from pgkeras.networks.ensemble import Ensemble


def interleaved(sizes: Ensemble, each_submodel: Sequence[bytes]) -> bytes:
    """Interleave the submodels' weights.

    Keras orders them by their distance from the output and then by submodel.
    """
    unread, pieces = [memoryview(weights) for weights in each_submodel], []
    for counts in zip(*map(_counts_by_depth, sizes.submodels)):
        for number, count in enumerate(counts):
            pieces.append(unread[number][: 4 * count])
            unread[number] = unread[number][4 * count :]
    return b"".join(pieces)


def _counts_by_depth(sizes: Ensemble) -> list[int]:
    embeddings: Counter[int] = Counter()
    for group in sizes.inputs:
        embeddings.update(group.weights_by_depth)
    return [
        *(embeddings[depth] for depth in sorted(embeddings, reverse=True)),
        sizes.members * sizes.width,
        (sizes.width + 1) * sizes.units,
        (sizes.units + 1) * sizes.units,
        sizes.members * (sizes.units + sizes.text_width + 1) * sizes.outputs,
    ]
