"""Passes that train and score learners: begin them on the workers, bring the state, and stream the shards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pgkeras.engine.driver.buffers import Buffers
from pgkeras.engine.driver.cluster import Cluster, Place
from pgkeras.engine.driver.learner import SECTIONS, Learner
from pgkeras.engine.driver.streaming import Keeper, free_place, stream
from pgkeras.engine.driver.transfer import Transfer
from pgkeras.engine.packing.pack import TRAINING, Packed
from pgkeras.protocol import PART_BYTES
from pgkeras.spec.messages.passes import (
    BeginScoring,
    BeginTraining,
    Cut,
    KeptShard,
    Scored,
    ScoreKept,
    Scores,
    Summarise,
    Trained,
    TrainKept,
)
from pgkeras.spec.messages.training import Section
from pgkeras.spec.recipe import Recipe
from pgkeras.spec.seeds import derived_seed, pass_seed

_MOST_RETURNED_BYTES = 2 * PART_BYTES


class Assignment(NamedTuple):
    """What one worker does in one pass."""

    learner: Learner
    shard: int


def buffer_order(learner: Learner) -> int | None:
    """Return the seed of the buffers' order.

    A statement has one order, so only learners with one seed can share a pass.
    """
    return learner.epochs if learner.recipe.shuffle else None


def summarise(cluster: Cluster, recipe: Recipe, results: Sequence[Trained | Scored]) -> Scores:
    """Add up the shards' totals, so that even a metric that is not a mean comes out as over the whole table."""
    return cluster.ask_here(Summarise(recipe, [result.totals for result in results]), functions_of=recipe)


@dataclass
class Passes:
    cluster: Cluster
    packed: Packed
    seed: int
    keys: Mapping[Learner, int]
    """These are the names that the workers know the learners by."""
    transfer: Transfer
    keeper: Keeper
    buffers: Buffers

    def train(self, wave: Mapping[Place, Assignment], round_number: int = 0, rounds: int = 1) -> dict[Place, Trained]:
        """Train for one round of an epoch. The caller then takes or averages the trained states.

        A worker whose shard has no rows in this round has no result.
        """
        (order,) = {buffer_order(assignment.learner) for assignment in wave.values()}
        order_seed = None if order is None else derived_seed(self.seed, order)
        if learner := self._sole_learner(wave, TRAINING):
            cuts = self.buffers.cuts(TRAINING, order_seed, round_number, rounds)
            results = self._train_kept(learner, wave, cuts, round_number)
        else:
            self.cluster.ask_each(
                {place: self._beginning(assignment, round_number) for place, assignment in wave.items()}
            )
            self._give_states(wave, SECTIONS)
            self.transfer.forget(wave)
            results = stream(
                self.cluster,
                self.packed,
                _shards(wave),
                Trained,
                TRAINING,
                order_seed=order_seed,
                keeper=self.keeper,
                cuts=self.buffers.cuts(TRAINING, order_seed, round_number, rounds) if rounds > 1 else None,
            )
        return {place: results[place] for place in wave if place in results and results[place].rows}

    def score(self, learners: Sequence[Learner], split: int, sample: bool = False) -> list[Scores]:
        """Evaluate each learner on a split; with `sample`, on the first buffer of each shard."""
        shards = self.packed.shards_of(split)
        waiting = [Assignment(learner, shard) for learner in learners for shard in shards]
        results: dict[Assignment, Scored] = {}
        while waiting:
            wave: dict[Place, Assignment] = {}
            for assignment in list(waiting):
                if place := free_place(self.cluster, assignment.shard, wave):
                    wave[place] = assignment
                    waiting.remove(assignment)
            for place, result in self._score_wave(wave, split, sample).items():
                results[wave[place]] = result

        scores = []
        for learner in learners:
            assignments = [Assignment(learner, shard) for shard in shards]
            scores.append(
                summarise(
                    self.cluster,
                    learner.recipe,
                    [results[assignment] for assignment in assignments if assignment in results],
                )
            )
        return scores

    def _score_wave(self, wave: Mapping[Place, Assignment], split: int, sample: bool) -> dict[Place, Scored]:
        if not sample and (learner := self._sole_learner(wave, split)):
            weights = self.transfer.parcel(list(wave), learner.state, ["weights"])
            shards = self._kept_shards(wave, split, self.buffers.cuts(split))
            return self.cluster.ask_each(
                {place: ScoreKept(self.keys[learner], rows, weights) for place, rows in shards}
            )
        self.cluster.ask_each(
            {place: BeginScoring(self.keys[assignment.learner]) for place, assignment in wave.items()}
        )
        self._give_states(wave, ["weights"])
        return stream(self.cluster, self.packed, _shards(wave), Scored, split, sample=sample, keeper=self.keeper)

    def _sole_learner(self, wave: Mapping[Place, Assignment], split: int) -> Learner | None:
        """Return the wave's learner if one statement can do the whole pass.

        That needs a small state, and rows that the workers have kept.
        """
        learner, *others = {assignment.learner for assignment in wave.values()}
        size = sum(learner.sizes.values())
        is_small = size <= PART_BYTES and size * len(wave) <= _MOST_RETURNED_BYTES
        return learner if is_small and not others and self.keeper.has_all(_shards(wave), split) else None

    def _train_kept(
        self, learner: Learner, wave: Mapping[Place, Assignment], cuts: list[Cut], round_number: int
    ) -> dict[Place, Trained]:
        key, state = self.keys[learner], self.transfer.parcel(list(wave), learner.state, SECTIONS)
        replies = self.cluster.ask_each(
            {
                place: TrainKept(key, rows, self.seed, learner.epochs, round_number, _iterations(learner), state)
                for place, rows in self._kept_shards(wave, TRAINING, cuts)
            }
        )
        self.transfer.receive(learner, {place: reply.payload for place, reply in replies.items()})
        return {place: reply.trained for place, reply in replies.items()}

    def _kept_shards(
        self, wave: Mapping[Place, Assignment], split: int, cuts: list[Cut]
    ) -> list[tuple[Place, KeptShard]]:
        name = self.keeper.name(split)
        return [(place, KeptShard(name, assignment.shard - place.site, cuts)) for place, assignment in wave.items()]

    def _beginning(self, assignment: Assignment, round_number: int) -> BeginTraining:
        seed = pass_seed(self.seed, assignment.learner.epochs, assignment.shard, round_number)
        return BeginTraining(self.keys[assignment.learner], seed, _iterations(assignment.learner))

    def _give_states(self, wave: Mapping[Place, Assignment], sections: Sequence[Section]) -> None:
        places = defaultdict(list)
        for place, assignment in wave.items():
            places[assignment.learner].append(place)
        for learner, its_places in places.items():
            self.transfer.give(its_places, learner.state, sections)


def _shards(wave: Mapping[Place, Assignment]) -> dict[Place, int]:
    return {place: assignment.shard for place, assignment in wave.items()}


def _iterations(learner: Learner) -> int | None:
    """Return the optimizer's step count, or None for a new one. Plain SGD has no other state, and `decay` needs it."""
    return learner.state.iterations if learner.state.optimizer or not learner.sizes["optimizer"] else None
