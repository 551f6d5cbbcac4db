"""Passes that train and score learners: begin them on the workers, bring the state, and stream the shards."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pgkeras.engine.driver.cluster import Cluster, Place
from pgkeras.engine.driver.learner import SECTIONS, Learner
from pgkeras.engine.driver.streaming import Keeper, free_place, stream
from pgkeras.engine.driver.transfer import Transfer
from pgkeras.engine.packing.pack import TRAINING, Packed
from pgkeras.spec.messages.passes import BeginScoring, BeginTraining, Scored, Scores, Summarise, Trained
from pgkeras.spec.messages.training import Section
from pgkeras.spec.recipe import Recipe


class Task(NamedTuple):
    """What one worker does in one pass."""

    learner: Learner
    shard: int


def derived_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "big") >> 1


def buffer_order(learner: Learner) -> int | None:
    """One statement has one order of buffers, so learners can share a pass only if they agree on this."""
    return learner.epochs if learner.recipe.shuffle else None


def summarise(cluster: Cluster, recipe: Recipe, results: Sequence[Trained | Scored]) -> Scores:
    """Totals add up across shards, so a metric that is not a mean still comes out as over the whole table."""
    return cluster.ask_here(Summarise(recipe, [result.totals for result in results]), functions_of=recipe)


@dataclass
class Passes:
    cluster: Cluster
    packed: Packed
    seed: int
    keys: Mapping[Learner, int]
    """The names that the workers know the learners by."""
    transfer: Transfer
    keeper: Keeper

    def train(self, wave: Mapping[Place, Task]) -> dict[Place, Trained]:
        """The trained state stays in each worker, for the caller to take or to average."""
        self.cluster.ask_each({place: self._beginning(task) for place, task in wave.items()})
        self._give_states(wave, SECTIONS)
        self.transfer.forget(wave)
        (order,) = {buffer_order(task.learner) for task in wave.values()}
        order_seed = None if order is None else derived_seed(self.seed, order)
        shards = {place: task.shard for place, task in wave.items()}
        return stream(self.cluster, self.packed, shards, Trained, TRAINING, order_seed=order_seed, keeper=self.keeper)

    def score(self, learners: Sequence[Learner], split: int, sample: bool = False) -> list[Scores]:
        """Evaluate each learner on a split; with `sample`, on the first buffer of each shard."""
        shards = self.packed.shards_of(split)
        waiting = [Task(learner, shard) for learner in learners for shard in shards]
        results: dict[Task, Scored] = {}
        while waiting:
            wave: dict[Place, Task] = {}
            for task in list(waiting):
                if place := free_place(self.cluster, task.shard, wave):
                    wave[place] = task
                    waiting.remove(task)
            for place, result in self._score_wave(wave, split, sample).items():
                results[wave[place]] = result

        scores = []
        for learner in learners:
            tasks = [Task(learner, shard) for shard in shards]
            scores.append(summarise(self.cluster, learner.recipe, [results[task] for task in tasks if task in results]))
        return scores

    def _score_wave(self, wave: Mapping[Place, Task], split: int, sample: bool) -> dict[Place, Scored]:
        self.cluster.ask_each({place: BeginScoring(self.keys[task.learner]) for place, task in wave.items()})
        self._give_states(wave, ["weights"])
        shards = {place: task.shard for place, task in wave.items()}
        return stream(self.cluster, self.packed, shards, Scored, split, sample=sample, keeper=self.keeper)

    def _beginning(self, task: Task) -> BeginTraining:
        learner = task.learner
        # Plain SGD has no state but its step count, which `decay` needs.
        resumes = learner.state.optimizer or not learner.sizes["optimizer"]
        return BeginTraining(
            key=self.keys[learner],
            seed=derived_seed(self.seed, learner.epochs, task.shard),
            iterations=learner.state.iterations if resumes else None,
        )

    def _give_states(self, wave: Mapping[Place, Task], sections: Sequence[Section]) -> None:
        places = defaultdict(list)
        for place, task in wave.items():
            places[task.learner].append(place)
        for learner, its_places in places.items():
            self.transfer.give(its_places, learner.state, sections)
