"""The one loop that trains learners on packed shards. What varies between kinds of fit is in its Strategy."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Callable

from pgkeras.engine.driver import progress
from pgkeras.engine.driver.buffers import Buffers
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.evaluation import Evaluator
from pgkeras.engine.driver.learner import Epoch, Learner, State
from pgkeras.engine.driver.passes import Passes, summarise
from pgkeras.engine.driver.rounds import round_plan_for
from pgkeras.engine.driver.schedules import Schedule
from pgkeras.engine.driver.stopping import Stopping
from pgkeras.engine.driver.streaming import Keeper
from pgkeras.engine.driver.transfer import Transfer
from pgkeras.engine.packing.pack import Packed
from pgkeras.engine.packing.rows import record_bytes
from pgkeras.spec import learning_rates
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.training import ALONE, Define, Definition, Initialise, Layout, UseEncoding
from pgkeras.spec.seeds import derived_seed

_MANY_STEPS_IN_EPOCH = 1500
"""Twenty such epochs repay slower compiling. The number of epochs must not decide, since that changes the bits."""

Report = Callable[[Sequence[Learner], bool], None]
"""This callback gets the learners after each epoch, and whether that epoch was the last."""


@dataclass(frozen=True)
class Strategy:
    schedule: Schedule
    evaluator: Evaluator
    stopping: Stopping
    report: Report


class Driver:
    """The driver of a job's training. Call `start` once, then `train` as often as wanted.

    Packing and measuring need no driver, so the network can be chosen after them. One that is known sooner can be
    started sooner, to compile meanwhile; `use_encoding` then brings the measured encoding.
    """

    def __init__(
        self,
        cluster: Cluster,
        packed: Packed,
        encoding: Encoding,
        seed: int,
        most_rows: int,
        layout: Layout = "records",
    ) -> None:
        """Set up the driver. It makes no batch larger than `most_rows`."""
        self.cluster = cluster
        self.packed = packed
        self.encoding = encoding
        self._seed = seed
        self._most_rows = most_rows
        self._layout = layout
        self._takes_rounds = layout == "records"
        """This says whether the latest schedule cut its epochs into rounds.

        Until one has run, the layout predicts that.
        """
        self._keys: dict[Learner, int] = {}
        self._transfer = Transfer(cluster)
        self._passes: Passes | None = None

    def start(self, first: Learner, threads: int, learners_per_shard: int = 1) -> None:
        """Choose the workers, and have them compile the first network, without waiting for that."""
        self.cluster.is_long = self._most_rows / self.packed.shards / first.recipe.batch_size >= _MANY_STEPS_IN_EPOCH
        self.cluster.open(self.packed.shards, learners_per_shard, threads)
        self.cluster.prepare(threads, self._definition(first))

    def use_encoding(self, encoding: Encoding) -> None:
        """Replace the encoding with one that gives the networks inputs and outputs of the same shapes."""
        self.encoding = encoding
        self._passes = None

    def forget_workers(self) -> None:
        """Stop assuming which rows and which state the workers hold, since they have done other work."""
        self._transfer = Transfer(self.cluster)
        self._passes = None

    def enrol(self, learner: Learner) -> None:
        """Build the network, refuse it if it cannot train, and draw its first weights if it has none.

        `train` does this too. Call it earlier to hear of a fault earlier.
        """
        if learner in self._keys:
            return
        key = self._keys[learner] = len(self._keys)
        self._define(learner)
        place, state = self.cluster.places[0], learner.state
        built = self.cluster.ask([place], Initialise(key, state.size("weights") or None))[place]
        self._transfer.forget([place])
        if not built.is_trainable:
            self.cluster.session.warning("the architecture has no trainable weights, so training will not change it")
        learner.keras_json = built.keras_json
        learner.sizes = {"weights": built.weight_bytes, "optimizer": built.optimizer_bytes}
        learner.trained_spans = built.trained_spans
        if state.size("optimizer") != built.optimizer_bytes:
            state.optimizer = []
        if not state.weights:
            self._transfer.take({place: learner}, ["weights"])

    def train(self, learners: Sequence[Learner], strategy: Strategy) -> None:
        run = Run(self, learners, strategy)
        run.begin()
        while not run.is_over:
            run.step()

    def prepare(self, learners: Sequence[Learner], schedule: Schedule) -> None:
        """Make the workers ready to train these learners on this schedule."""
        self.ready_passes()
        self._takes_rounds = schedule.takes_rounds
        for learner in learners:
            self.enrol(learner)
            if learner.round_plan != self._definition(learner).round_plan:
                self._define(learner)
                self._transfer.forget(self.cluster.places)

    def run_epoch(self, learners: Sequence[Learner], strategy: Strategy, epoch: int) -> None:
        passes, started = self.ready_passes(), time.monotonic()
        for learner in learners:
            if learning_rates.plateau_of(learner.recipe.optimizer):
                self._define(learner)
        results = strategy.schedule.train_epoch(passes, learners)
        trained = {learner: summarise(self.cluster, learner.recipe, results[learner]) for learner in learners}
        evaluated = strategy.evaluator.evaluate(passes, trained, epoch, strategy.stopping.most_epochs)
        ended = time.monotonic()
        for learner in learners:
            learner.epochs += 1
            learner.kept = Epoch(learner.epochs, trained[learner], evaluated[learner], ended - started, ended)
            learner.history.append(learner.kept)

    def ready_passes(self) -> Passes:
        """Send the workers the encoding. That waits until now, since `start` may have replaced them."""
        if self._passes is None:
            self.cluster.ask(self.cluster.places, UseEncoding(self.encoding, self._layout))
            keeper = Keeper(self.packed, record_bytes(self.encoding))
            buffers = Buffers(self.packed)
            self._passes = Passes(self.cluster, self.packed, self._seed, self._keys, self._transfer, keeper, buffers)
        return self._passes

    def _define(self, learner: Learner) -> None:
        definition = self._definition(learner)
        learner.round_plan = definition.round_plan
        self.cluster.ask(self.cluster.places, Define(self._keys[learner], definition))

    def _definition(self, learner: Learner) -> Definition:
        batch_size = min(learner.recipe.batch_size, self._most_rows)
        round_plan = (
            round_plan_for(learner.recipe, self._most_rows, self.packed.shards) if self._takes_rounds else ALONE
        )
        seed = derived_seed(self._seed, learner.draw) if learner.draw else self._seed
        recipe = learner.recipe
        if plateau := learning_rates.plateau_of(recipe.optimizer):
            rate = plateau.rate_after(epoch.loss for epoch in learner.history)
            recipe = replace(recipe, optimizer=learning_rates.with_rate(recipe.optimizer, rate))
        return Definition(learner.architecture, recipe, self.encoding, seed, batch_size, learner.is_brief, round_plan)


@dataclass
class Run:
    """The epochs that some learners train for under one strategy.

    At its end each learner has the state that is kept, and the epochs have been added to its history.
    """

    driver: Driver
    learners: Sequence[Learner]
    strategy: Strategy
    stage: str | None = None
    """This names the run in the fit's progress, as in `trial 2/5`."""
    epochs: int = 0
    is_over: bool = False

    @property
    def status(self) -> str:
        return progress.status(
            self.driver.cluster.session, self.learners, self.epochs, self.strategy.stopping, self.stage
        )

    def begin(self) -> None:
        self.driver.prepare(self.learners, self.strategy.schedule)

    def step(self) -> None:
        """Train for one epoch."""
        learners, stopping = self.learners, self.strategy.stopping
        self.epochs += 1
        self.driver.run_epoch(learners, self.strategy, self.epochs)
        for learner in learners:
            if stopping.best_epoch(learner) is learner.history[-1]:
                learner.best_state = learner.state
        self.is_over = stopping.should_stop(learners) or self.epochs == stopping.most_epochs
        progress.publish(self.driver.cluster.session, self.status)
        self.strategy.report(learners, self.is_over)
        if self.is_over:
            self._conclude()

    def _conclude(self) -> None:
        for learner in self.learners:
            if best := self.strategy.stopping.best_epoch(learner):
                learner.kept, learner.state, learner.best_state = best, learner.best_state, State()
        self.strategy.evaluator.conclude(self.driver.ready_passes(), self.learners)
