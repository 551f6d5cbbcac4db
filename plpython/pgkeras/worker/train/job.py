"""A worker's share of one fit: the networks that it has been told of, and the one that is loaded."""

from __future__ import annotations

import gc
import json
from dataclasses import dataclass

from pgkeras.spec import records
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.training import Built, Definition, Section
from pgkeras.worker.data.examples import Decoder
from pgkeras.worker.metrics.tally import check_metrics
from pgkeras.worker.model import building, compiling
from pgkeras.worker.model.network import Network
from pgkeras.worker.model.variables import FlatVariables
from pgkeras.worker.train.loop import TrainingLoop
from pgkeras.worker.train.passes import ScoringPass, TrainingPass

_MAX_COMPILED = 16
_MAX_COMPILED_BYTES = 512 * 1024**2


@dataclass
class _Compiled:
    loop: TrainingLoop
    pristine: bool = True
    """Whether its weights are still those that the seed gave."""


class Job:
    def __init__(self) -> None:
        self.definitions: dict[int, Definition] = {}
        self._compiled: dict[str, _Compiled] = {}
        """By what their graphs depend on. The last is the current one, and the first the longest unused."""
        self._decoder: Decoder | None = None

    def use_encoding(self, encoding: Encoding, layout: str) -> None:
        self._decoder = Decoder(encoding, layout, for_fit=True)

    def select(self, definition: Definition) -> _Compiled:
        """Make this network the current one. Those that differ only in learning rate share one compiled loop."""
        recipe = definition.recipe
        optimizer, rate = compiling.split_learning_rate(recipe.optimizer)
        graph = [definition.architecture, definition.batch_size, definition.is_brief, str(optimizer), rate is None]
        identity = json.dumps([*graph, str(recipe.loss), recipe.loss_weights])
        compiled = self._compiled.pop(identity, None)
        if compiled is None:
            self._make_room()
            network = Network(definition.architecture, definition.encoding, definition.seed)
            compiled = _Compiled(TrainingLoop(network, recipe, optimizer, definition.batch_size, definition.is_brief))
            compiled.loop.run(compiled.loop.empty_chunk(), 0)  # Compiles it, and changes nothing.
        if rate is not None:
            compiled.loop.optimizer.learning_rate = rate
        self._compiled[identity] = compiled
        return compiled

    def initialise(self, key: int, weight_bytes: int | None) -> Built:
        definition = self.definitions[key]
        compiled = self.select(definition)
        network = compiled.loop.network
        check_metrics(network, definition.recipe)
        if weight_bytes not in (None, network.weights.size):
            raise records.wrong_weight_size(network.weights.size, weight_bytes)
        if weight_bytes is None and not compiled.pristine:
            fresh = building.build(definition.architecture, definition.seed)
            for variable, value in zip(network.model.weights, fresh.weights, strict=True):
                variable.assign(value)
        is_trainable = bool(network.model.trainable_variables)
        return Built(network.model.to_json(), network.weights.size, compiled.loop.optimizer_state.size, is_trainable)

    def training_pass(self, key: int, seed: int, iterations: int | None) -> TrainingPass:
        assert self._decoder is not None
        loop = self._loop_for_pass(key)
        loop.reset(seed, iterations)
        return TrainingPass(loop, self.definitions[key].recipe, self._decoder, seed)

    def scoring_pass(self, key: int) -> ScoringPass:
        assert self._decoder is not None
        network = self._loop_for_pass(key).network
        return ScoringPass(network, self.definitions[key].recipe, self._decoder, detailed=False)

    def section(self, name: Section) -> FlatVariables:
        """Of the current network."""
        loop = list(self._compiled.values())[-1].loop
        return loop.network.weights if name == "weights" else loop.optimizer_state

    def _loop_for_pass(self, key: int) -> TrainingLoop:
        compiled = self.select(self.definitions[key])
        compiled.pristine = False
        return compiled.loop

    def _make_room(self) -> None:
        while len(self._compiled) >= _MAX_COMPILED or self._compiled_bytes() > _MAX_COMPILED_BYTES:
            del self._compiled[next(iter(self._compiled))]
            gc.collect()

    def _compiled_bytes(self) -> int:
        return sum(each.loop.network.weights.size + each.loop.optimizer_state.size for each in self._compiled.values())
