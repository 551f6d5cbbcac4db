"""How much the loss rises when one column's values change rows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.serving import Rises, Shuffles
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.buffers import BufferReader
from pgkeras.worker.data.vectorizer import Vectorizer
from pgkeras.worker.metrics.tally import ScoredNetwork, known_rows
from pgkeras.worker.metrics.units import loss_factor
from pgkeras.worker.model.swapping import swaps_for


class ImportancePass:
    """A pass that sums the rise for each feature and repeat.

    A buffer is a random sample, so shuffling within it is enough.
    """

    def __init__(self, network: ScoredNetwork, recipe: Recipe, encoding: Encoding, shuffles: Shuffles) -> None:
        self._swaps = swaps_for(network, recipe, encoding)
        self._recipe = recipe
        self._vectorizer = Vectorizer(encoding)
        self._reader = BufferReader(encoding, "records")
        self._random = np.random.default_rng(shuffles.seed)
        self._at_once = shuffles.at_once
        self._rises = np.zeros((shuffles.repeats, len(encoding.features)))
        self._rows, self._weight = 0, 0.0

    def feed(self, buffer: Payload, name: str | None) -> None:
        columns = self._vectorizer.without_outliers(self._reader.read(buffer))
        truths = self._vectorizer.truths(columns)
        known = known_rows(truths)
        weights = known * (1.0 if columns.weights is None else columns.weights)
        inputs = self._vectorizer.inputs(columns)
        rows = len(columns)
        self._rows += int(known.sum())
        self._weight += float(weights.sum())
        for repeat, rises in enumerate(self._rises):
            donors = self._other_rows(rows)
            for block, features, factor in self._trials(rows, repeat):
                own, other, labels = _taken(inputs, block), _taken(inputs, donors[block]), _taken(truths, block)
                losses = self._swaps.losses(own, other, labels, features)
                before = next(losses)
                for feature, after in zip(features, losses, strict=True):
                    rises[feature] += factor * (weights[block] @ np.where(known[block], after - before, 0))

    def finish(self) -> Rises:
        factor = loss_factor(self._recipe.loss, self._vectorizer.targets[0].scales)
        return Rises(self._rows, self._weight, (factor * self._rises.T).tolist())

    def _trials(self, rows: int, repeat: int) -> Iterator[tuple[slice, range, float]]:
        """Yield blocks of rows, the features to shuffle in each, and the factor from their share to all the rows.

        Every repeat gives a feature another share.
        """
        count, most = min(self._at_once, rows), self._swaps.most_rows
        for number in range(count):
            start, stop = rows * number // count, rows * (number + 1) // count
            features = range((number - repeat) % count, len(self._vectorizer.features), count)
            for first in range(start, stop, most):
                yield slice(first, min(first + most, stop)), features, rows / (stop - start)

    def _other_rows(self, count: int) -> np.ndarray:
        """Return a cyclic permutation, since a row that kept its value would understate the rise."""
        cycle = self._random.permutation(count)
        return np.roll(cycle, 1)[np.argsort(cycle)]


def _taken(arrays: list[np.ndarray], rows: slice | np.ndarray) -> list[np.ndarray]:
    return [array[rows] for array in arrays]
