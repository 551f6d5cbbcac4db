"""Training configurations side by side, measuring them as they go, and the searches that choose which to train."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Callable, NamedTuple

from pgkeras.engine.driver.epochs import require_finite
from pgkeras.engine.driver.progress import Progress
from pgkeras.engine.driver.training import Learner, Scores, Trainer
from pgkeras.engine.packing.pack import TRAINING, VALIDATION, Packed
from pgkeras.spec.grids import Configuration, Space
from pgkeras.spec.messages.tools import Suggest, Tried

_GROUP = 16
"""As many networks as a worker keeps compiled. With more in turn, it would compile each again in every iteration."""


class Measurement(NamedTuple):
    iteration: int
    seconds: float
    """Since the search began."""
    scores: dict[str, Scores]
    """By split."""


@dataclass(eq=False)
class Trial:
    key: int
    configuration: Configuration
    learner: Learner
    iterations: int = 0
    measurements: list[Measurement] = field(default_factory=list)
    rung: Rung | None = None
    """The last round of Hyperband that it reached."""

    @property
    def loss(self) -> float:
        """What trials are ranked by: the last loss, on validation rows if there are any. Divergence ranks last."""
        scores = self.measurements[-1].scores
        loss = scores.get("validation", scores["training"]).loss
        return loss if math.isfinite(loss) else math.inf


class Rung(NamedTuple):
    bracket: int
    round: int
    configurations: int
    iterations: int


@dataclass
class Arena:
    trainer: Trainer
    packed: Packed
    frequency: int | None
    """Iterations between measurements. The last iteration of a run is always measured."""
    report: Callable[[Sequence[Trial], float], None]
    """Told, after each iteration, of the trials that it trained and of its seconds."""
    started: float

    def train_alone(self, trial: Trial, iterations: int) -> None:
        """All shards train the one model at once, and their weights are averaged."""

        def step() -> list[Scores]:
            return [require_finite(self.trainer.train_epoch(trial.learner, self.packed), trial.iterations + 1)]

        self._run([trial], iterations, step)
        require_finite(trial.measurements[-1].scores["training"], iterations)

    def train_together(self, trials: Sequence[Trial], iterations: int, final: bool = True) -> None:
        """The models hop from shard to shard. Unless this run is `final`, they keep their optimizers for the next."""
        size = max(_GROUP, len(self.packed.shards_of(TRAINING)))
        for start in range(0, len(trials), size):
            self._hop(trials[start : start + size], iterations)
            if final:
                _retire(trials[start : start + size])

    def _hop(self, trials: Sequence[Trial], iterations: int) -> None:
        learners = [trial.learner for trial in trials]
        self._run(trials, iterations, lambda: self.trainer.train_in_turn(learners, self.packed))

    def _run(self, trials: Sequence[Trial], iterations: int, step: Callable[[], list[Scores]]) -> None:
        progress = Progress(self.trainer.cluster.session, iterations, may_stop_early=False)
        for trial in trials:
            if not trial.iterations:
                self.trainer.enrol(trial.learner)
        for number in range(1, iterations + 1):
            began = time.monotonic()
            losses = [scores.loss for scores in step()]
            for trial in trials:
                trial.iterations += 1
            if number == iterations or number % (self.frequency or iterations) == 0:
                self._measure(trials)
            seconds = time.monotonic() - began
            progress.publish(number, min(losses), seconds)
            self.report(trials, seconds)

    def _measure(self, trials: Sequence[Trial]) -> None:
        splits = {
            name: self.trainer.score([trial.learner for trial in trials], self.packed, split)
            for name, split in (("training", TRAINING), ("validation", VALIDATION))
            if self.packed.total(split)
        }
        for number, trial in enumerate(trials):
            scores = {name: each[number] for name, each in splits.items()}
            trial.measurements.append(Measurement(trial.iterations, time.monotonic() - self.started, scores))


def top_bracket(most_iterations: int, eta: int) -> int:
    """floor(log(most_iterations) / log(eta)), which floats get wrong for 243 and 3."""
    return 1 + top_bracket(most_iterations // eta, eta) if most_iterations >= eta else 0


def hyperband_schedule(most_iterations: int, eta: int, skip_last: int) -> list[Rung]:
    top = top_bracket(most_iterations, eta)
    return [
        Rung(s, i, (top + 1) // (s + 1) * eta ** (s - i), round(most_iterations / eta ** (s - i)))
        for s in range(top, -1, -1)
        for i in range(s - skip_last + 1)
    ]


def hyperband(arena: Arena, schedule: Sequence[Rung], trials: Sequence[Trial]) -> None:
    """Each bracket takes its share of the trials, and each round trains the best of the round before further."""
    waiting = list(trials)
    running: list[Trial] = []
    for rung in schedule:
        if rung.round == 0:
            _retire(running)
            running, waiting = waiting[: rung.configurations], waiting[rung.configurations :]
        else:
            running.sort(key=lambda trial: (trial.loss, trial.key))
            _retire(running[rung.configurations :])
            running = running[: rung.configurations]
        for trial in running:
            trial.rung = rung
        arena.train_together(running, rung.iterations, final=False)


def tree_of_parzen_estimators(
    arena: Arena, space: Space, count: int, iterations: int, seed: int, new_trial: Callable[[int, Configuration], Trial]
) -> list[Trial]:
    """Optuna suggests as many configurations at a time as there are shards, from the losses so far."""
    trials: list[Trial] = []
    picks: list[dict[str, float]] = []
    while (done := len(trials)) < count:
        tried = [Tried(each, trial.loss) for each, trial in zip(picks, trials)]
        wanted = min(len(arena.packed.shards_of(TRAINING)), count - done)
        request = Suggest(space.model_ids, space.compile_grid, space.fit_grid, tried, wanted, count, seed)
        for each in arena.trainer.cluster.ask_here(request).suggestions:
            picks.append(each.picks)
            trials.append(
                new_trial(len(trials) + 1, Configuration(each.model_id, each.compile_params, each.fit_params))
            )
        arena.train_together(trials[done:], iterations)
    return trials


def _retire(trials: Sequence[Trial]) -> None:
    """An optimizer's state takes up to twice the memory of the weights."""
    for trial in trials:
        trial.learner.state.optimizer = []
