"""Training many learners side by side, and choosing which of them train further."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Callable, NamedTuple

from pgkeras.engine.driver.driver import Driver, Report, Run, Strategy
from pgkeras.engine.driver.epochs import ordinary_schedule
from pgkeras.engine.driver.evaluation import Evaluator, EveryEpoch, LaterTrial
from pgkeras.engine.driver.learner import Learner, State
from pgkeras.engine.driver.schedules import Hopping
from pgkeras.engine.driver.stopping import FixedEpochs, Pruning, Stopping
from pgkeras.engine.packing.pack import TRAINING

_GROUP = 16
"""A worker keeps this many networks compiled. A larger group would be compiled again in every epoch."""


class Rung(NamedTuple):
    """One round of one of Hyperband's brackets."""

    bracket: int
    round: int
    learners: int
    epochs: int


@dataclass
class Search:
    driver: Driver
    evaluator: Evaluator
    report: Report

    def train_all(self, learners: Sequence[Learner], epochs: int, keep_optimizers: bool = False) -> None:
        group_size = max(_GROUP, self._shard_count())
        for start in range(0, len(learners), group_size):
            group = learners[start : start + group_size]
            self.driver.train(group, Strategy(Hopping(), self.evaluator, FixedEpochs(epochs), self.report))
            if not keep_optimizers:
                _drop_optimizers(group)

    def hyperband(self, learners: Sequence[Learner], rungs: Sequence[Rung]) -> dict[Learner, Rung]:
        """Run Hyperband.

        Each bracket takes its share of the learners, and each round trains the previous round's best further.

        Return the last rung that each learner reached.
        """
        positions = {learner: position for position, learner in enumerate(learners)}
        reached: dict[Learner, Rung] = {}
        waiting = list(learners)
        running: list[Learner] = []
        for rung in rungs:
            if rung.round == 0:
                _drop_optimizers(running)
                running = waiting[: rung.learners]
                del waiting[: rung.learners]
            else:
                running.sort(key=lambda learner: (learner.ranking_loss, positions[learner]))
                _drop_optimizers(running[rung.learners :])
                del running[rung.learners :]
            reached.update(dict.fromkeys(running, rung))
            self.train_all(running, rung.epochs, keep_optimizers=True)
        return reached

    def train_proposed(self, propose: Callable[[int], Sequence[Learner]], count: int, epochs: int) -> None:
        """Ask for as many learners at a time as there are shards, so that `propose` can learn from the earlier ones."""
        at_once = self._shard_count()
        for done in range(0, count, at_once):
            self.train_all(propose(min(at_once, count - done)), epochs)

    def _shard_count(self) -> int:
        return len(self.driver.packed.shards_of(TRAINING))


def best_in_turn(
    driver: Driver,
    learners: Sequence[Learner],
    stopping: Stopping,
    grace_epochs: int,
    note: Callable[[Learner, str], None],
    count: int,
) -> Generator[Run, None, list[Learner]]:
    """Train each learner as an ordinary fit does, unless it falls behind those before it.

    Returns up to `count` of those that finished, the best first. Only they keep their states.
    `note` is told of each learner at its end, and of how that came.
    """
    best: list[Learner] = []
    for number, learner in enumerate(learners):
        pruning = Pruning(stopping, learners[:number], grace_epochs)
        strategy = Strategy(ordinary_schedule(), LaterTrial() if number else EveryEpoch(), pruning, lambda *_: None)
        yield Run(driver, [learner], strategy, f"trial {number + 1}/{len(learners)}")
        outcome = pruning.outcome(learner)
        assert outcome is not None
        note(learner, outcome)
        rivals = [*best, learner]
        if outcome == "finished" or learner.ranking_loss < best[0].ranking_loss:
            best = sorted(rivals, key=lambda each: each.ranking_loss)[:count]
        for beaten in set(rivals).difference(best):
            beaten.state = State()
    return best


def top_bracket(most_epochs: int, eta: int) -> int:
    """Return floor(log(most_epochs) / log(eta)) in integers, since floats get it wrong for 243 and 3."""
    return 1 + top_bracket(most_epochs // eta, eta) if most_epochs >= eta else 0


def hyperband_schedule(most_epochs: int, eta: int, skip_last: int) -> list[Rung]:
    """Return the rungs.

    Each round keeps one learner in `eta` of the round before, and trains it `eta` times as long.
    """
    top = top_bracket(most_epochs, eta)
    rungs = []
    for bracket in range(top, -1, -1):
        finalists = (top + 1) // (bracket + 1)
        for number in range(bracket - skip_last + 1):
            thinning_to_come = eta ** (bracket - number)
            rungs.append(Rung(bracket, number, finalists * thinning_to_come, round(most_epochs / thinning_to_come)))
    return rungs


def _drop_optimizers(learners: Sequence[Learner]) -> None:
    """Free the optimizers' states, which take up to twice the memory of the weights."""
    for learner in learners:
        learner.state.optimizer = []
