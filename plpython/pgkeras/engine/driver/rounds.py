"""How often shards are averaged. docs/reference/greenplum.md says why, and how well it works."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from pgkeras.spec.calls import Call, plain_name
from pgkeras.spec.learning_rates import peak_rate, with_peak_rate
from pgkeras.spec.messages.training import RoundPlan
from pgkeras.spec.recipe import Recipe

_MOST_ROUNDS = 16
_LEAST_STEPS = 4
_LEAST_BATCH_SIZE = 32
_MOST_RATE_FACTOR = 1.5
"""The learning rate grows by at most this factor, since a longer step is a poor substitute for more steps."""
_MEMORIES_IN_ROUND = 3
"""An optimizer's own momentum must fade within a round. Otherwise the one between rounds adds to it, and overshoots."""
_LEAST_BETA_1 = 0.5
"""With a smaller beta_1, Adam's steps swing from side to side."""

_ADAM_AND_KIN = ("adam", "adamw", "adamax", "nadam", "lamb")
_OTHER_MOMENTA = {"lion": ("beta_2", 0.99), "muon": ("momentum", 0.95), "schedulefreeadamw": ("beta_1", 0.9)}


def most_rounds(shards: int) -> int:
    """Return the most rounds worth having.

    The mean of n shards moves 1/n as far as one pass, and r rounds make that r/n.
    """
    return min(_MOST_ROUNDS, math.ceil(shards / 2))


def batch_size_for(usual: int, rows: int, shards: int) -> int:
    """Halve the usual size until a shard has the steps for all its rounds, with no need for a higher rate."""
    size, rounds = usual, most_rounds(shards)
    while rounds > 1 and size > _LEAST_BATCH_SIZE:
        if rows / shards / size >= _LEAST_STEPS * rounds and size <= usual * (rounds / shards) ** 2:
            break
        size //= 2
    return size


def with_matched_rate(recipe: Recipe, lone_batch_size: int, rows: int, shards: int) -> Recipe:
    """Scale Adam's rate so that the mean moves as far in an epoch, and as noisily, as a single shard would.

    That noise is what keeps a network from learning its rare embeddings by heart.
    """
    if most_rounds(shards) == 1:
        return recipe
    factor = shards / round_plan_for(recipe, rows, shards).rounds * math.sqrt(recipe.batch_size / lone_batch_size)
    rate = round(peak_rate(recipe.optimizer) * min(_MOST_RATE_FACTOR, factor), 6)
    return replace(recipe, optimizer=with_peak_rate(recipe.optimizer, rate))


def round_plan_for(recipe: Recipe, rows: int, shards: int) -> RoundPlan:
    """Plan the rounds.

    The plan ignores the number of epochs, since a fit in two parts must give the same bits as in one.
    """
    optimizer = recipe.optimizer
    steps = rows / shards / recipe.batch_size / max(1, _number(optimizer, "gradient_accumulation_steps", 1))
    rounds = max(1, min(most_rounds(shards), int(steps * _most_rounds_per_step(optimizer))))
    if rounds == 1 or plain_name(optimizer.name) not in _ADAM_AND_KIN:
        return RoundPlan(shards, rounds)
    return RoundPlan(shards, rounds, max(_LEAST_BETA_1, round(1 - _MEMORIES_IN_ROUND * rounds / steps, 2)))


def _most_rounds_per_step(optimizer: Call) -> float:
    """Return the optimizer's limit on rounds per step.

    Only Adam's momentum can be shortened without changing its rate.
    """
    momentum = _number(optimizer, *_OTHER_MOMENTA.get(plain_name(optimizer.name), ("momentum", 0)))
    return min(1 / _LEAST_STEPS, (1 - momentum) / _MEMORIES_IN_ROUND)


def _number(optimizer: Call, name: str, default: float) -> float:
    """Return an argument of the optimizer as a number. The worker refuses a value of the wrong type later."""
    value: Any = optimizer.arguments.get(name)
    return value if type(value) in (int, float) else default
