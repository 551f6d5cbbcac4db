"""How the default network trains if it has convolutions. docs/images.md states these rules."""

from __future__ import annotations

import math
from dataclasses import replace

from pgkeras.spec.calls import Call
from pgkeras.spec.learning_rates import peak_rate, with_rate
from pgkeras.spec.recipe import Recipe
from pgkeras.tasks.supervised.backend.defaults import Stop

BATCH_SIZE = 32

_USUAL_ROWS, _USUAL_EPOCHS = 2000, 50
_LEAST_EPOCHS, _MOST_EPOCHS = 8, 100
_MOST_WEIGHT_DECAY = 0.5
_WARMUP_SHARE = 0.1


def optimizer(rows: int) -> Call:
    """Return AdamW at the schedule's highest rate. More rows need less weight decay, and take more steps of it."""
    decay = round(_MOST_WEIGHT_DECAY * min(1, math.sqrt(_USUAL_ROWS / rows)), 3)
    return Call("AdamW", {"learning_rate": 0.005, "weight_decay": decay, "beta_2": 0.99})


def stop(rows: int) -> Stop:
    """Return the stopping rule.

    It favours late epochs, since accuracy goes on rising even where the loss stops falling.
    """
    epochs = min(_MOST_EPOCHS, max(_LEAST_EPOCHS, round(_USUAL_EPOCHS * math.sqrt(_USUAL_ROWS / rows))))
    return Stop(epochs, math.ceil(2 * epochs / 3), tolerance=0.1)


def scheduled(recipe: Recipe, rows: float, epochs: int) -> Recipe:
    """Return the recipe with a rate that rises linearly and then falls along a cosine, if it asks for a schedule."""
    if not recipe.schedule_is_automatic:
        return recipe
    steps = epochs * math.ceil(rows / recipe.batch_size)
    warmup = round(_WARMUP_SHARE * steps)
    rise = {"warmup_target": peak_rate(recipe.optimizer), "warmup_steps": max(1, warmup)}
    schedule = Call("CosineDecay", {"initial_learning_rate": 0.0, "decay_steps": max(1, steps - warmup), **rise})
    return replace(recipe, optimizer=with_rate(recipe.optimizer, schedule))
