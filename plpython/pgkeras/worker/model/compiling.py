"""Optimizers from their parsed names, and the check of a whole recipe."""

from __future__ import annotations

import re
from typing import Any

import keras

from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.spec import learning_rates
from pgkeras.spec.calls import RATE, Call
from pgkeras.spec.recipe import Recipe
from pgkeras.worker import custom
from pgkeras.worker.metrics.keras_metric import find_metric
from pgkeras.worker.model import choices
from pgkeras.worker.model.losses import make_loss

ADAPTIVE_DECAY = "adaptive_weight_decay"
"""The training loop reads this argument of an optimizer. Keras does not know it."""

_OPTIMIZER_FLAGS = ("nesterov", "amsgrad", "centered", "use_ema", "relative_step", "exclude_embeddings", ADAPTIVE_DECAY)
_OPTIMIZER_COUNTS = ("gradient_accumulation_steps", "ema_overwrite_frequency", "ns_steps", "warmup_steps")
# For these, None switches something off. For any other argument it stands for the default, as in Keras 2.
_OFF_WHEN_NONE = {"Muon": ("weight_decay", "adam_weight_decay", "rms_rate")}


class _SharedSchedule(keras.optimizers.schedules.LearningRateSchedule):
    """A schedule for shards that train side by side.

    One step of each counts as a step for every one of them.
    """

    def __init__(self, schedule: Call, shards: int) -> None:
        self._schedule = getattr(keras.optimizers.schedules, schedule.name)(**schedule.arguments)
        self._shards = shards

    def __call__(self, step: Any) -> Any:
        return self._schedule(keras.ops.cast(step, "float32") * self._shards)


def make_optimizer(call: Call, shards: int = 1) -> keras.optimizers.Optimizer:
    """Make a new optimizer. Keras 2's `lr`, `decay` and `epsilon=None` mean what they meant there."""
    optimizer_class = choices.resolve(call.name, keras.optimizers, "optimizer")
    arguments = _optimizer_arguments(call, optimizer_class)
    if isinstance(arguments.get(RATE), Call):
        arguments[RATE] = _SharedSchedule(arguments[RATE], shards)
    arguments.pop(ADAPTIVE_DECAY, None)
    if decay := arguments.pop("decay", None):
        default = choices.parameters(optimizer_class)["learning_rate"].default
        rate = arguments.get("learning_rate", default)
        arguments["learning_rate"] = keras.optimizers.schedules.InverseTimeDecay(rate, 1, decay)
    # The name is fixed, because Keras would number it by what the process made before.
    return choices.create(optimizer_class, {"name": optimizer_class.__name__.lower(), **arguments}, call, "optimizer")


def split_learning_rate(call: Call) -> tuple[Call, float | None]:
    """Return the call without its rate, and the rate, where assigning it afterwards gives the same optimizer."""
    optimizer_class = choices.resolve(call.name, keras.optimizers, "optimizer")
    arguments = _optimizer_arguments(call, optimizer_class)
    if arguments.get("decay") or not isinstance(arguments.get(RATE), float):
        return call, None
    rest = {key: value for key, value in call.arguments.items() if key not in ("lr", "learning_rate")}
    return Call(call.name, rest), arguments["learning_rate"]


def check_recipe(recipe: Recipe) -> None:
    """Refuse what is wrong with a recipe, as far as that shows without a network."""
    make_optimizer(recipe.optimizer)
    make_loss(recipe.loss, recipe.function_table)
    for call in recipe.metrics:
        if not custom.find(recipe.function_table, call.name):
            find_metric(call, units=1)


def _optimizer_arguments(call: Call, optimizer_class: type) -> dict[str, Any]:
    """Return the arguments in Keras 3's spelling, checked now because Keras would only fail at the first step."""
    known = choices.keywords(optimizer_class) | {"lr", "decay", ADAPTIVE_DECAY}
    choices.check_keywords(call, "optimizer", known - {"name"})
    may_be_off = _OFF_WHEN_NONE.get(optimizer_class.__name__, ())
    arguments = {key: value for key, value in call.arguments.items() if value is not None or key in may_be_off}
    if "lr" in arguments:
        if "learning_rate" in arguments:
            raise PgKerasError(INVALID_PARAMETER, f'optimizer "{call.name}" is given both "lr" and "learning_rate"')
        arguments["learning_rate"] = arguments.pop("lr")
    if schedule := learning_rates.schedule_of(call):
        plateau = learning_rates.plateau_of(call)
        arguments[RATE] = plateau.initial_learning_rate if plateau else schedule
    for key, value in arguments.items():
        if value is None or value is schedule:
            continue
        if key == "exclude_layers":
            valid, expected = isinstance(value, list) and all(map(_is_pattern, value)), "a list of layer names"
        elif key in _OPTIMIZER_FLAGS:
            valid, expected = isinstance(value, int) and value in (0, 1), "True or False"
        elif key in _OPTIMIZER_COUNTS:
            valid, expected = type(value) is int and value >= 0, "a whole number"
        elif type(value) not in (int, float):
            valid, expected = False, "a number"
        else:
            arguments[key] = float(value)
            valid, expected = _in_range(key, value)
        if not valid:
            raise choices.wrong_value(call, "optimizer", key, expected)
    return arguments


def _is_pattern(value: Any) -> bool:
    try:
        re.compile(value)
    except (TypeError, re.error):
        return False
    return True


def _in_range(key: str, value: float) -> tuple[bool, str]:
    if key in ("beta_1", "beta_2"):
        return 0 <= value < 1, "at least 0 and below 1"
    if key in ("momentum", "rho", "ema_momentum"):
        return 0 <= value <= 1, "between 0 and 1"
    if "clip" in key or key == "loss_scale_factor":
        return value > 0, "above 0"
    may_be_negative = key in ("learning_rate_power", "beta_2_decay", "muon_b")
    return may_be_negative or value >= 0, "0 or more"
