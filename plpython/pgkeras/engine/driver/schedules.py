"""Which learner trains on which shard, and when, in the course of one epoch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from pgkeras.engine.driver.averaging import Averaging
from pgkeras.engine.driver.cluster import Cluster, Place
from pgkeras.engine.driver.learner import SECTIONS, Learner, State
from pgkeras.engine.driver.passes import Passes, Task, buffer_order
from pgkeras.engine.driver.streaming import free_place, waves
from pgkeras.engine.packing.pack import TRAINING
from pgkeras.spec.messages.passes import Trained

Results = dict[Learner, list[Trained]]


class Schedule(Protocol):
    def train_epoch(self, passes: Passes, learners: Sequence[Learner]) -> Results:
        """Train each learner once on every training row, and give it its new state."""


@dataclass(frozen=True)
class Averaged:
    """Every shard trains from the same state, and their results are averaged."""

    averaging: Averaging

    def train_epoch(self, passes: Passes, learners: Sequence[Learner]) -> Results:
        shards = passes.packed.shards_of(TRAINING)
        if len(shards) == 1:  # With nothing to average, the worker can keep its state for the next epoch.
            return Hopping().train_epoch(passes, learners)
        return {learner: self._train(passes, learner, shards) for learner in learners}

    def _train(self, passes: Passes, learner: Learner, shards: Sequence[int]) -> list[Trained]:
        results: list[Trained] = []
        for wave in waves(passes.cluster, shards):
            trained = passes.train({place: Task(learner, shard) for place, shard in wave.items()})
            in_shard_order = {place: trained[place] for place in wave}
            self.averaging.fold(passes.transfer, learner, in_shard_order, earlier=results)
            results.extend(in_shard_order.values())
        learner.state = self.averaging.conclude(passes.transfer, learner, results)
        return results


class Hopping:
    """Each learner carries its state from shard to shard. Each starts on another shard, so all train at once."""

    def train_epoch(self, passes: Passes, learners: Sequence[Learner]) -> Results:
        shards = passes.packed.shards_of(TRAINING)
        routes = {}
        for learner in learners:
            first = passes.keys[learner] % len(shards)
            routes[learner] = shards[first:] + shards[:first]

        results: Results = {learner: [] for learner in learners}
        while any(routes.values()):
            wave = _next_hops(passes.cluster, routes)
            for place, result in passes.train(wave).items():
                learner = wave[place].learner
                learner.state = State(iterations=result.iterations)
                passes.transfer.take(place, learner, SECTIONS)
                results[learner].append(result)
        return results


def _next_hops(cluster: Cluster, routes: Mapping[Learner, list[int]]) -> dict[Place, Task]:
    """Take the first shard off each route that can go on now. Those with the furthest to go choose first."""
    wave: dict[Place, Task] = {}
    for learner in sorted(routes, key=lambda each: -len(routes[each])):
        route = routes[learner]
        in_step = all(buffer_order(task.learner) == buffer_order(learner) for task in wave.values())
        if route and in_step and (place := free_place(cluster, route[0], wave)):
            wave[place] = Task(learner, route.pop(0))
    return wave
