"""What a worker does with the buffers of one shard: train on them, or score them."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from pgkeras.protocol import Payload
from pgkeras.spec.messages.passes import Scored, Trained
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.examples import Decoder
from pgkeras.worker.metrics.tally import Tally
from pgkeras.worker.model.network import Network
from pgkeras.worker.train.loop import TrainingLoop

_trainer_thread = ThreadPoolExecutor(max_workers=1)


class ScoringPass:
    def __init__(self, network: Network, recipe: Recipe, decoder: Decoder, detailed: bool) -> None:
        self._network = network
        self._recipe = recipe
        self._decoder = decoder
        self._tally = Tally(decoder.encoding.targets, network, recipe, detailed)

    def feed(self, buffer: Payload, name: str | None) -> None:
        inputs, truths = self._decoder.decode(buffer, name)
        losses, *outputs = self._network.score(self._recipe, inputs, truths)
        self._tally.add(float(losses[known_rows(truths)].sum(dtype=np.float64)), truths, outputs)

    def finish(self) -> Scored:
        return Scored(self._tally.totals())


class TrainingPass:
    """Fills chunks with shuffled rows. One trains in another thread while the next is read and encoded."""

    def __init__(self, loop: TrainingLoop, recipe: Recipe, decoder: Decoder, seed: int) -> None:
        self._loop = loop
        self._recipe = recipe
        self._decoder = decoder
        self._random = np.random.default_rng(seed)
        self._tally = Tally(decoder.encoding.targets, loop.network, recipe, detailed=False)
        self._chunk = loop.empty_chunk()
        self._filled = 0
        self._rows = 0
        self._has_stepped = False
        self._running: tuple[Future[tuple[float, list[np.ndarray]]], list[np.ndarray], int] | None = None
        self._spare = loop.empty_chunk()

    def feed(self, buffer: Payload, name: str | None) -> None:
        recipe, (inputs, truths) = self._recipe, self._decoder.decode(buffer, name)
        weights = known_rows(truths).astype(np.float32)
        if recipe.class_weights:
            weights *= np.array(recipe.class_weights, np.float32)[
                truths[0] if truths[0].ndim == 1 else truths[0].argmax(1)
            ]
        arrays = [*inputs, *truths, weights]
        self._rows += len(weights)
        for _ in range(recipe.buffer_repeats):
            order = self._random.permutation(len(weights)) if recipe.shuffle else np.arange(len(weights))
            self._append(arrays, order[: recipe.buffer_steps and recipe.buffer_steps * self._loop.batch_size])
            if recipe.buffer_repeats > 1:  # Or one batch could hold a row twice.
                self._launch()

    def finish(self) -> Trained:
        self._launch()
        self._launch()
        if self._has_stepped:
            self._loop.state.after_steps()
        return Trained(self._tally.totals(), self._rows, self._loop.iterations)

    def _append(self, arrays: Sequence[np.ndarray], order: np.ndarray) -> None:
        capacity = len(self._chunk[0])
        while len(order):
            taken, order = order[: capacity - self._filled], order[capacity - self._filled :]
            for array, room in zip(arrays, self._chunk, strict=True):
                np.take(array, taken, axis=0, out=room[self._filled : self._filled + len(taken)], mode="clip")
            self._filled += len(taken)
            if self._filled == capacity:
                self._launch()

    def _launch(self) -> None:
        """Start on the chunk being filled, then count the one before it, whose room is used next."""
        before, self._running = self._running, None
        if self._filled:
            if not self._has_stepped:
                self._loop.state.before_steps()
                self._has_stepped = True
            self._pad_last_batch()
            self._running = _trainer_thread.submit(self._loop.run, self._chunk, self._filled), self._chunk, self._filled
            self._chunk, self._spare, self._filled = self._spare, self._chunk, 0
        if before:
            future, chunk, rows = before
            loss, outputs = future.result()
            self._tally.add(loss, [truth[:rows] for truth in chunk[-1 - len(outputs) : -1]], outputs)

    def _pad_last_batch(self) -> None:
        """With its own rows again, at no weight, so that batch normalisation sees only real data."""
        end, size = self._filled, self._loop.batch_size
        start = end - end % size
        if start < end:
            for room in self._chunk:
                room[end : start + size] = room[start + np.arange(start + size - end) % (end - start)]
            self._chunk[-1][end : start + size] = 0


def known_rows(truths: Sequence[np.ndarray]) -> np.ndarray:
    """Which rows have only classes that training saw."""
    known = np.ones(len(truths[0]), bool)
    for truth in truths:
        if truth.ndim == 1:
            known &= truth >= 0
    return known
