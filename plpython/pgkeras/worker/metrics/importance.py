"""How much the loss rises when one column's values change rows."""

from __future__ import annotations

import numpy as np

from pgkeras.protocol import Payload
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.serving import Rises
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.buffers import BufferReader
from pgkeras.worker.data.encoder import Encoder
from pgkeras.worker.model.network import Network
from pgkeras.worker.train.passes import known_rows


class ImportancePass:
    """Sums the rise for each feature and repeat. A buffer is a random sample, so shuffling within it is enough."""

    def __init__(self, network: Network, recipe: Recipe, encoding: Encoding, seed: int, repeats: int) -> None:
        self._network = network
        self._recipe = recipe
        self._encoder = Encoder(encoding)
        self._reader = BufferReader(encoding, "records")
        self._random = np.random.default_rng(seed)
        self._rises = np.zeros((repeats, len(encoding.features)))
        self._rows = 0

    def feed(self, buffer: Payload, name: str | None) -> None:
        columns = self._encoder.without_wild_rows(self._reader.read(buffer))
        truths = self._encoder.truths(columns)
        known = known_rows(truths)
        inputs = self._encoder.inputs(columns)

        def losses() -> np.ndarray:
            return np.asarray(self._network.score(self._recipe, inputs, truths)[0][known], np.float64)

        before = losses()
        self._rows += len(before)
        for rises in self._rises:
            donors = self._other_rows(len(columns))
            for number, slots in enumerate(self._encoder.slots(inputs)):
                codec, column = self._encoder.features[number], columns.features[number]
                codec.encode(column[donors], slots)
                rises[number] += (losses() - before).sum()
                codec.encode(column, slots)

    def finish(self) -> Rises:
        return Rises(self._rows, self._rises.T.tolist())

    def _other_rows(self, count: int) -> np.ndarray:
        """A permutation that is one cycle: a row that kept its own value would understate the rise."""
        cycle = self._random.permutation(count)
        return np.roll(cycle, 1)[np.argsort(cycle)]
