"""A worker's share of one fit: the networks that it has been told of, and the one that is loaded."""

from __future__ import annotations

import gc
import json
from dataclasses import dataclass

import numpy as np

from pgkeras.protocol import Payload
from pgkeras.spec import serialiser
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.training import Built, Definition, Layout, Section
from pgkeras.tasks.worker import task_of
from pgkeras.worker.data.examples import TrainingData
from pgkeras.worker.metrics.scoring import ScoringPass
from pgkeras.worker.metrics.tally import ScoredNetwork, check_metrics
from pgkeras.worker.model import building, compiling
from pgkeras.worker.model.network import Network
from pgkeras.worker.model.variables import FlatVariables
from pgkeras.worker.train.loop import TrainingLoop
from pgkeras.worker.train.passes import TrainingPass
from pgkeras.worker.train.validating import scorer_for

_MAX_COMPILED = 16
_MAX_COMPILED_BYTES = 512 * 1024**2


@dataclass
class _Compiled:
    loop: TrainingLoop
    scorer: ScoredNetwork
    seed: int | None
    """This seed initialised the weights. It is None once they have changed."""


class Job:
    def __init__(self) -> None:
        self.definitions: dict[int, Definition] = {}
        self.kept: set[str] = set()
        """These are the names of the buffers that the decoder has."""
        self._selected: Definition | None = None
        self._compiled: dict[str, _Compiled] = {}
        """The key is all that a graph depends on. The entries run from the least to the most recently used."""
        self._decoder: TrainingData | None = None

    def use_encoding(self, encoding: Encoding, layout: Layout) -> None:
        self.kept = set()
        self._decoder = task_of(encoding).training_data(encoding, layout)

    def select(self, definition: Definition) -> _Compiled:
        """Make this network the current one. Those that differ only in learning rate share one compiled loop."""
        if definition is self._selected:
            return self._current
        self._selected = None
        recipe, round_plan = definition.recipe, definition.round_plan
        optimizer, rate = compiling.split_learning_rate(recipe.optimizer)
        graph = [definition.architecture, definition.batch_size, definition.is_brief, str(optimizer), rate is None]
        identity = json.dumps(
            [*graph, str(recipe.loss), recipe.loss_weights, round_plan.shards, round_plan.most_beta_1]
        )
        compiled = self._compiled.pop(identity, None)
        for other in self._compiled.values():
            other.loop.free_chunks()
        if compiled is None:
            self._make_room()
            network = Network(definition.architecture, definition.encoding, definition.seed)
            loop = TrainingLoop(network, recipe, optimizer, definition.batch_size, definition.is_brief, round_plan)
            compiled = _Compiled(loop, scorer_for(network, definition), definition.seed)
            compiled.loop.run(compiled.loop.empty_chunk(), 0)  # An empty chunk compiles the loop.
        if rate is not None:
            compiled.loop.optimizer.learning_rate = rate
        self._compiled[identity] = compiled
        self._selected = definition
        return compiled

    def initialise(self, key: int, weight_bytes: int | None) -> Built:
        definition = self.definitions[key]
        compiled = self.select(definition)
        network = compiled.loop.network
        check_metrics(network, definition.recipe)
        if weight_bytes not in (None, network.weights.size):
            raise serialiser.wrong_weight_size(network.weights.size, weight_bytes)
        if weight_bytes is None and compiled.seed != definition.seed:
            fresh = building.build(definition.architecture, definition.seed)
            for variable, value in zip(network.model.weights, fresh.weights, strict=True):
                variable.assign(value)
            compiled.seed = None
        if weight_bytes is None and definition.recipe.output_bias:
            network.set_output_bias(definition.recipe.output_bias)
            compiled.seed = None
        is_trainable = bool(network.model.trainable_variables)
        sizes = network.weights.size, compiled.loop.optimizer_state.size
        keras_json = building.to_json(network.model, definition.architecture)
        return Built(keras_json, *sizes, is_trainable, compiled.loop.trained_spans)

    def training_pass(self, key: int, seed: int, iterations: int | None) -> TrainingPass:
        assert self._decoder is not None
        loop = self._loop_for_pass(key)
        loop.reset(seed, iterations)
        return TrainingPass(loop, self.definitions[key].recipe, self._decoder.for_training(seed), seed)

    def scoring_pass(self, key: int) -> ScoringPass:
        assert self._decoder is not None
        self._loop_for_pass(key)
        return ScoringPass(self._current.scorer, self.definitions[key].recipe, self._decoder, detailed=False)

    def section(self, name: Section) -> FlatVariables:
        """Return the weights or the optimizer state of the current network."""
        loop = self._current.loop
        return loop.network.weights if name == "weights" else loop.optimizer_state

    def write_state(self, state: Payload) -> None:
        """Write the current network's weights and then its optimizer's slots, as far as `state` goes."""
        weights, state = self.section("weights"), memoryview(state)
        weights.write(0, state[: weights.size])
        self.section("optimizer").write(0, state[weights.size :])

    def read_state(self) -> np.ndarray:
        return np.concatenate([self.section("weights").read(0), self.section("optimizer").read(0)])

    @property
    def _current(self) -> _Compiled:
        return next(reversed(self._compiled.values()))

    def _loop_for_pass(self, key: int) -> TrainingLoop:
        compiled = self.select(self.definitions[key])
        compiled.seed = None
        return compiled.loop

    def _make_room(self) -> None:
        while len(self._compiled) >= _MAX_COMPILED or self._compiled_bytes() > _MAX_COMPILED_BYTES:
            del self._compiled[next(iter(self._compiled))]
            gc.collect()

    def _compiled_bytes(self) -> int:
        return sum(each.loop.network.weights.size + each.loop.optimizer_state.size for each in self._compiled.values())
