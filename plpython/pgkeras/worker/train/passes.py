"""The pass that trains on the buffers of one shard."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from pgkeras.errors import negative_target
from pgkeras.protocol import Payload
from pgkeras.spec.calls import refuses_negative_targets
from pgkeras.spec.messages.passes import Cut, Trained
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.examples import Examples, ExampleSource
from pgkeras.worker.metrics.tally import Tally
from pgkeras.worker.train.loop import TrainingLoop

_trainer_thread = ThreadPoolExecutor(max_workers=1)


class _Running(NamedTuple):
    """A chunk that the other thread is training on."""

    future: Future[tuple[float, list[np.ndarray]]]
    chunk: list[np.ndarray]
    weights: np.ndarray
    """These are the row weights as the user gave them, which the metrics use."""


class TrainingPass:
    """A pass that fills chunks with shuffled rows. One trains in another thread while the next is read and encoded."""

    def __init__(self, loop: TrainingLoop, recipe: Recipe, decoder: ExampleSource, seed: int) -> None:
        self._loop = loop
        self._recipe = recipe
        self._decoder = decoder
        self._random = np.random.default_rng(seed)
        self._tally = Tally(decoder.encoding.targets, loop.network, recipe, detailed=False)
        self._chunk, self._spare = loop.two_chunks()
        self._filled = 0
        self._filled_weights: list[np.ndarray] = []
        self._rows = 0
        self._has_stepped = False
        self._running: _Running | None = None

    def feed(self, buffer: Payload, name: str | None, cut: Cut | None = None) -> None:
        recipe = self._recipe
        examples = self._decoder.decode(buffer, name)
        if cut and not cut.is_whole:
            self._feed_cut(examples, cut)
            return
        arrays, rows = self._checked_arrays(examples), len(examples.truths[0])
        self._rows += rows
        most_rows = recipe.buffer_steps * self._loop.batch_size if recipe.buffer_steps else rows
        for _ in range(recipe.buffer_repeats):
            order = self._random.permutation(rows) if recipe.shuffle else np.arange(rows)
            self._append(arrays, examples.row_weights, order[:most_rows])
            if recipe.buffer_repeats > 1:  # Each repeat ends its last batch, so that no batch holds a row twice.
                self._launch()

    def finish(self) -> Trained:
        self._launch()
        if self._running:
            self._count(self._running)
        if self._has_stepped:
            self._loop.state.after_steps()
        return Trained(self._tally.totals(), self._rows, self._loop.iterations)

    def _feed_cut(self, examples: Examples, cut: Cut) -> None:
        """Train on a part of a buffer.

        Cuts fall between batches, so that only the end of a buffer makes a short one.
        """
        rows, batch_size = len(examples.truths[0]), self._loop.batch_size
        start, stop = (
            rows if share == 1 else batch_size * round(share * rows / batch_size) for share in (cut.start, cut.stop)
        )
        order = np.random.default_rng(cut.seed).permutation(rows) if self._recipe.shuffle else np.arange(rows)
        if len(taken := order[start:stop]):
            examples = examples.taken(taken)
            self._rows += len(taken)
            self._append(self._checked_arrays(examples), examples.row_weights, np.arange(len(taken)))

    def _checked_arrays(self, examples: Examples) -> list[np.ndarray]:
        """Return the arrays that a chunk has: the inputs, the truths and each row's weight in the loss."""
        inputs, truths = examples.inputs, examples.truths
        self._loop.network.ids.require_known(inputs)
        if refuses_negative_targets(self._recipe.loss):
            self._require_no_negatives(truths)
        return [*inputs, *truths, self._loss_weights(truths, examples.row_weights)]

    def _require_no_negatives(self, truths: Sequence[np.ndarray]) -> None:
        """Check a table that MADlib's preprocessors packed, whose targets no survey has checked."""
        for target, truth in zip(self._decoder.encoding.targets, truths, strict=True):
            if truth.ndim > 1 and truth.min() < 0:
                raise negative_target(self._recipe.loss.name, target.name, float(truth.min()))

    def _loss_weights(self, truths: Sequence[np.ndarray], row_weights: np.ndarray) -> np.ndarray:
        weights = (self._tally.in_loss(truths) * row_weights / self._decoder.encoding.mean_weight).astype(np.float32)
        if self._recipe.class_weights:
            classes = truths[0] if truths[0].ndim == 1 else truths[0].argmax(axis=1)
            weights *= np.array(self._recipe.class_weights, np.float32)[classes]
        return weights

    def _append(self, arrays: Sequence[np.ndarray], weights: np.ndarray, order: np.ndarray) -> None:
        capacity = len(self._chunk[0])
        while len(order):
            taken, order = order[: capacity - self._filled], order[capacity - self._filled :]
            for array, room in zip(arrays, self._chunk, strict=True):
                np.take(array, taken, axis=0, out=room[self._filled : self._filled + len(taken)], mode="clip")
            self._filled += len(taken)
            self._filled_weights.append(weights[taken])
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
            future = _trainer_thread.submit(self._loop.run, self._chunk, self._filled)
            self._running = _Running(future, self._chunk, np.concatenate(self._filled_weights))
            self._chunk, self._spare = self._spare, self._chunk
            self._filled, self._filled_weights = 0, []
        if before:
            self._count(before)

    def _count(self, running: _Running) -> None:
        """Wait for a chunk to be trained, and add its results to the metrics."""
        loss, outputs = running.future.result()
        truths = running.chunk[-1 - len(outputs) : -1]  # A chunk is the inputs, the truths and the row weights.
        truths = [truth[: len(running.weights)] for truth in truths]
        self._tally.add(loss * self._decoder.encoding.mean_weight, truths, outputs, running.weights)

    def _pad_last_batch(self) -> None:
        """Fill the last batch with its own rows at zero weight, so that batch normalisation sees only real data."""
        end, batch_size = self._filled, self._loop.batch_size
        real_rows = end % batch_size
        if not real_rows:
            return
        padding = slice(end, end + batch_size - real_rows)
        repeated = end - real_rows + np.arange(batch_size - real_rows) % real_rows
        for room in self._chunk:
            room[padding] = room[repeated]
        self._chunk[-1][padding] = 0
