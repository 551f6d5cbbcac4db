"""How much the loss rises when one column's values change rows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pgkeras.columns.worker.codecs import Slots
from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.serving import Rises, Shuffles
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.buffers import BufferReader
from pgkeras.worker.data.vectorizer import Vectorizer
from pgkeras.worker.metrics.tally import ScoredNetwork, known_rows
from pgkeras.worker.metrics.units import loss_factor


class ImportancePass:
    """A pass that sums the rise for each feature and repeat.

    A buffer is a random sample, so shuffling within it is enough.
    """

    def __init__(self, network: ScoredNetwork, recipe: Recipe, encoding: Encoding, shuffles: Shuffles) -> None:
        self._network = network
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

        def losses() -> np.ndarray:
            return np.where(known, self._network.score(self._recipe, inputs, truths)[0], 0) * weights

        before, rows = losses(), len(columns)
        self._rows += int(known.sum())
        self._weight += float(weights.sum())
        codecs, slots = self._vectorizer.features, self._vectorizer.slots(inputs)
        for repeat, rises in enumerate(self._rises):
            donors = self._other_rows(rows)
            for trial in self._trials(rows, repeat):
                for feature, share in trial:
                    codecs[feature].encode(columns.features[feature][donors[share]], _part(slots[feature], share))
                changes = losses() - before
                for feature, share in trial:
                    rises[feature] += changes[share].sum() * rows / (share.stop - share.start)
                    codecs[feature].encode(columns.features[feature][share], _part(slots[feature], share))

    def finish(self) -> Rises:
        factor = loss_factor(self._recipe.loss, self._vectorizer.targets[0].scales)
        return Rises(self._rows, self._weight, (factor * self._rises.T).tolist())

    def _trials(self, rows: int, repeat: int) -> Iterator[list[tuple[int, slice]]]:
        """Yield the features to shuffle in each pass, and the rows of each. Every repeat gives a feature other rows."""
        count, features = min(self._at_once, rows), range(len(self._vectorizer.features))
        shares = [slice(rows * number // count, rows * (number + 1) // count) for number in range(count)]
        for first in features[::count]:
            yield [(feature, shares[(feature + repeat) % count]) for feature in features[first : first + count]]

    def _other_rows(self, count: int) -> np.ndarray:
        """Return a cyclic permutation, since a row that kept its value would understate the rise."""
        cycle = self._random.permutation(count)
        return np.roll(cycle, 1)[np.argsort(cycle)]


def _part(slots: Slots, rows: slice) -> Slots:
    return Slots(*(None if view is None else view[rows] for view in slots))
