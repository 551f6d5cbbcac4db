"""How far a fit has come, in a form that can be stored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pgkeras.engine.driver.driver import Run
from pgkeras.engine.driver.learner import Epoch, Learner, State
from pgkeras.spec.messages import codec
from pgkeras.spec.serialiser import Message


class FitState(NamedTuple):
    document: str
    """This JSON refers to the parts by their positions."""
    parts: Sequence[bytes]


@dataclass
class _SavedState(Message):
    weights: list[int]
    optimizer: list[int]
    previous_mean: list[int]
    iterations: int


@dataclass
class _SavedLearner(Message):
    epochs: int
    history: list[Epoch]
    kept: int
    """This is the position in `history` of the epoch that left `state`."""
    state: _SavedState
    best_state: _SavedState


@dataclass
class _SavedRun(Message):
    epochs: int
    is_over: bool
    learners: list[_SavedLearner]


@dataclass
class _SavedFit(Message):
    runs: list[_SavedRun]


def saved(runs: Sequence[Run]) -> FitState:
    """Return the state of the runs, each of which has had at least one epoch."""
    positions: dict[bytes, int] = {}  # The best state is often the latest, and is then stored once.

    def save_state(state: State) -> _SavedState:
        weights, optimizer, previous_mean = (
            [positions.setdefault(part, len(positions)) for part in section]
            for section in (state.weights, state.optimizer, state.previous_mean)
        )
        return _SavedState(weights, optimizer, previous_mean, state.iterations)

    def save_learner(learner: Learner) -> _SavedLearner:
        kept = [epoch is learner.kept for epoch in learner.history].index(True)
        states = save_state(learner.state), save_state(learner.best_state)
        return _SavedLearner(learner.epochs, learner.history, kept, *states)

    fit = _SavedFit([_SavedRun(run.epochs, run.is_over, [*map(save_learner, run.learners)]) for run in runs])
    return FitState(codec.to_text(fit), [*positions])


class Restorer:
    """A saved fit, which brings each run of the resumed fit in turn to where it was left."""

    def __init__(self, state: FitState | None) -> None:
        self._runs = iter(codec.from_text(_SavedFit, state.document).runs if state else [])
        self._parts = state.parts if state else []

    def restore(self, run: Run) -> None:
        earlier = next(self._runs, None)
        if earlier is None:
            return
        run.epochs, run.is_over = earlier.epochs, earlier.is_over
        for learner, each in zip(run.learners, earlier.learners):
            learner.epochs, learner.history, learner.kept = each.epochs, each.history, each.history[each.kept]
            learner.state, learner.best_state = self._state(each.state), self._state(each.best_state)

    def _state(self, state: _SavedState) -> State:
        weights, optimizer, previous_mean = (
            [self._parts[position] for position in section]
            for section in (state.weights, state.optimizer, state.previous_mean)
        )
        return State(weights, optimizer, state.iterations, previous_mean)
