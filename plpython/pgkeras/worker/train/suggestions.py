"""The next configurations of a search, by Optuna's tree of Parzen estimators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from pgkeras.spec.grids import Configuration, Space

Picks = dict[str, float]


def suggest(
    space: Space, history: Sequence[tuple[Picks, float]], wanted: int, total: int, seed: int
) -> list[tuple[Picks, Configuration]]:
    """Suggest configurations.

    The study is rebuilt from each earlier trial's picks and loss, so the worker keeps no state.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    # Optuna's ten random trials would be half of a default search.
    sampler = optuna.samplers.TPESampler(seed=(seed + len(history)) % 2**32, n_startup_trials=min(10, 2 + total // 5))
    study = optuna.create_study(sampler=sampler)
    for picks, loss in history:
        study.add_trial(optuna.trial.create_trial(params=picks, distributions=_dimensions(space, picks), value=loss))
    return [_suggestion(space, study.ask()) for _ in range(wanted)]


def _suggestion(space: Space, trial: optuna.Trial) -> tuple[Picks, Configuration]:
    def pick(name: str, count: int | None) -> Any:
        return trial.suggest_categorical(name, range(count)) if count else trial.suggest_float(name, 0, 1)

    configuration = space.configuration(pick)
    return trial.params, configuration


def _dimensions(space: Space, picks: Picks) -> dict[str, BaseDistribution]:
    found: dict[str, BaseDistribution] = {}

    def pick(name: str, count: int | None) -> float:
        found[name] = CategoricalDistribution(range(count)) if count else FloatDistribution(0, 1)
        return picks[name]

    space.configuration(pick)
    return found
