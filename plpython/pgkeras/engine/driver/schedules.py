"""Which learner trains on which shard, and when, in the course of one epoch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from pgkeras.engine.driver.averaging import Averaging, looking_ahead, trained_weights
from pgkeras.engine.driver.cluster import Cluster, Place
from pgkeras.engine.driver.learner import SECTIONS, Learner, State
from pgkeras.engine.driver.passes import Assignment, Passes, buffer_order
from pgkeras.engine.driver.streaming import free_place, waves
from pgkeras.engine.packing.pack import TRAINING
from pgkeras.spec.messages.passes import Trained

Results = dict[Learner, list[Trained]]


class Schedule(Protocol):
    takes_rounds: bool
    """This says whether the schedule's learners follow a RoundPlan. If not, each trains as if alone."""

    def train_epoch(self, passes: Passes, learners: Sequence[Learner]) -> Results:
        """Train each learner once on every training row, and give it its new state."""


@dataclass
class Averaged:
    """Every shard trains from the same state, and their results are averaged.

    If it `takes_rounds`, that happens several times in an epoch, with momentum from each round to the next.
    """

    averaging: Averaging
    takes_rounds: bool = False

    def train_epoch(self, passes: Passes, learners: Sequence[Learner]) -> Results:
        if len(passes.packed.shards_of(TRAINING)) == 1:  # With nothing to average, the worker keeps its state.
            return Hopping().train_epoch(passes, learners)
        return {
            learner: [
                result for number in range(learner.round_plan.rounds) for result in self._round(passes, learner, number)
            ]
            for learner in learners
        }

    def _round(self, passes: Passes, learner: Learner, number: int) -> list[Trained]:
        mean = trained_weights(learner) if learner.round_plan.momentum else []
        learner.state = looking_ahead(passes.cluster, learner, mean)
        results: list[Trained] = []
        for wave in waves(passes.cluster, passes.packed.shards_of(TRAINING)):
            assignments = {place: Assignment(learner, shard) for place, shard in wave.items()}
            trained = passes.train(assignments, number, learner.round_plan.rounds)
            self.averaging.fold(passes.transfer, learner, trained, earlier=results)
            results.extend(trained.values())
        if results:
            learner.state = self.averaging.conclude(passes.transfer, learner, results)
            learner.state.previous_mean = mean
        return results


class Hopping:
    """Each learner carries its state from shard to shard. Each starts on another shard, so all train at once."""

    takes_rounds = False

    def train_epoch(self, passes: Passes, learners: Sequence[Learner]) -> Results:
        shards = passes.packed.shards_of(TRAINING)
        routes = {}
        for learner in learners:
            first = passes.keys[learner] % len(shards)
            routes[learner] = shards[first:] + shards[:first]

        results: Results = {learner: [] for learner in learners}
        while any(routes.values()):
            wave = _next_hops(passes.cluster, routes)
            trained = passes.train(wave)
            for place, result in trained.items():
                wave[place].learner.state = State(iterations=result.iterations)
                results[wave[place].learner].append(result)
            passes.transfer.take({place: wave[place].learner for place in trained}, SECTIONS)
        return results


def _next_hops(cluster: Cluster, routes: Mapping[Learner, list[int]]) -> dict[Place, Assignment]:
    """Take the first shard off each route that can go on now. Those with the furthest to go choose first."""
    wave: dict[Place, Assignment] = {}
    for learner in sorted(routes, key=lambda each: -len(routes[each])):
        route = routes[learner]
        in_step = all(buffer_order(assignment.learner) == buffer_order(learner) for assignment in wave.values())
        if route and in_step and (place := free_place(cluster, route[0], wave)):
            wave[place] = Assignment(learner, route.pop(0))
    return wave
