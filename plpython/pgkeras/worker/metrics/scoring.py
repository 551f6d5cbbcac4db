"""The pass that scores a network on the buffers of one shard, whether Keras or numpy runs it."""

from __future__ import annotations

from pgkeras.protocol import Payload, rows_for_outputs
from pgkeras.spec.messages.passes import Scored
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.examples import Examples, ExampleSource
from pgkeras.worker.metrics.tally import ScoredNetwork, Tally


class ScoringPass:
    def __init__(self, network: ScoredNetwork, recipe: Recipe, decoder: ExampleSource, detailed: bool) -> None:
        self._network = network
        self._recipe = recipe
        self._decoder = decoder
        self._tally = Tally(decoder.encoding.targets, network, recipe, detailed)

    def feed(self, buffer: Payload, name: str | None) -> None:
        examples = self._decoder.decode(buffer, name)
        step = rows_for_outputs(sum(self._network.units))
        for start in range(0, len(examples.truths[0]), step):
            self._add(examples.taken(slice(start, start + step)))

    def _add(self, examples: Examples) -> None:
        losses, *outputs = self._network.score(self._recipe, examples.inputs, examples.truths)
        truths, weights = examples.truths, examples.row_weights
        in_loss = self._tally.in_loss(truths)
        self._tally.add(float(weights[in_loss] @ losses[in_loss]), truths, outputs, weights)

    def finish(self) -> Scored:
        return Scored(self._tally.totals())
