"""A worker's share of one fit: the networks that it has been told of, and the one that is loaded."""

from __future__ import annotations

import gc
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pgkeras.protocol import Header
from pgkeras.spec import records
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.data.examples import Decoder
from pgkeras.worker.data.measuring import MeasuringPass
from pgkeras.worker.metrics.tally import check_metrics
from pgkeras.worker.model import building, compiling
from pgkeras.worker.model.network import Network
from pgkeras.worker.model.variables import FlatVariables
from pgkeras.worker.train.loop import TrainingLoop
from pgkeras.worker.train.passes import ScoringPass, TrainingPass

if TYPE_CHECKING:
    from pgkeras.worker.service import Pass

_MAX_COMPILED = 16
_MAX_COMPILED_BYTES = 512 * 1024**2


@dataclass
class _Compiled:
    loop: TrainingLoop
    pristine: bool = True
    """Whether its weights are still those that the seed gave."""


class Job:
    def __init__(self) -> None:
        self.definitions: dict[int, Header] = {}
        self._compiled: dict[str, _Compiled] = {}

    def use_data(self, encoding: Header, layout: str) -> None:
        self._decoder = Decoder(records.load(Encoding, encoding), layout)

    def prepare(self, definition: Header) -> None:
        self._select(definition)

    def initialise(self, key: int, weight_bytes: int | None) -> Header:
        """Load the network, with the seed's weights unless the driver has `weight_bytes` of its own."""
        definition = self.definitions[key]
        recipe = self._select(definition)
        loop = self._current.loop
        check_metrics(loop.network, recipe)
        if weight_bytes not in (None, loop.network.weights.size):
            raise records.wrong_weight_size(loop.network.weights.size, weight_bytes)
        if weight_bytes is None and not self._current.pristine:
            fresh = building.build(definition["architecture"], definition["seed"])
            for variable, value in zip(loop.network.model.weights, fresh.weights, strict=True):
                variable.assign(value)
        sizes = {"weights": loop.network.weights.size, "optimizer": loop.optimizer_state.size}
        return {"json": loop.network.model.to_json(), "sizes": sizes}

    def begin(self, kind: str, key: int = 0, seed: int = 0, iterations: int | None = None) -> Pass:
        if kind == "measure":
            return MeasuringPass(self._decoder.encoding)
        recipe = self._select(self.definitions[key])
        self._current.pristine = False
        loop = self._current.loop
        if kind == "score":
            return ScoringPass(loop.network, recipe, self._decoder, detailed=False)
        loop.reset(seed, iterations)
        return TrainingPass(loop, recipe, self._decoder, seed)

    def section(self, name: str) -> FlatVariables:
        loop = self._current.loop
        return loop.network.weights if name == "weights" else loop.optimizer_state

    def _select(self, definition: Header) -> Recipe:
        """Make this network the current one. Those that differ only in learning rate share one compiled loop."""
        recipe = records.load(Recipe, definition["recipe"])
        optimizer, rate = compiling.split_learning_rate(recipe.optimizer)
        graph = [definition["architecture"], definition["batch_size"], str(optimizer), rate is None]
        identity = json.dumps([*graph, str(recipe.loss), recipe.loss_weights])
        compiled = self._compiled.pop(identity, None)
        if compiled is None:
            self._make_room()
            built = Network(
                definition["architecture"], records.load(Encoding, definition["encoding"]), definition["seed"]
            )
            compiled = _Compiled(TrainingLoop(built, recipe, optimizer, definition["batch_size"]))
            compiled.loop.run(compiled.loop.empty_chunk(), 0)  # Compiles it, and changes nothing.
        if rate is not None:
            compiled.loop.optimizer.learning_rate = rate
        self._current = self._compiled[identity] = compiled
        return recipe

    def _make_room(self) -> None:
        sizes = [each.loop.network.weights.size + each.loop.optimizer_state.size for each in self._compiled.values()]
        while len(sizes) >= _MAX_COMPILED or sum(sizes) > _MAX_COMPILED_BYTES:
            vars(self).pop("_current", None)
            del self._compiled[next(iter(self._compiled))], sizes[0]
            gc.collect()
