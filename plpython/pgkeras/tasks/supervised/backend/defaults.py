"""What madlib_fit does unless told otherwise. docs/tables.md states these rules, and how well they hold."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from pgkeras.columns.backend.kinds import TargetSurvey
from pgkeras.columns.spec import REGRESSION, Target
from pgkeras.networks.ensemble import Ensemble
from pgkeras.spec.calls import Call
from pgkeras.tasks.supervised.backend.space import Range, Settings, Space

VALIDATION_SHARE = 0.1
MOST_GRACE_EPOCHS = 10
"""No trial is pruned before this many epochs, or before its patience if that is less."""
MOST_ROWS_TO_SHRINK = 2000
"""A classifier of so many rows gets no shrinkage, however they are grouped."""
MOST_GAP_PENALTY = 0.2
"""This is Patience.gap_penalty at full shrinkage."""

_TINY_TABLE_ROWS = 100
_SMALL_TABLE_ROWS = 5000
_MAX_PENALTY = 0.12
_MOST_UNITS = 256
_SKEWED_VARIATION = 2 / 3
_STRONG_DECAY = 0.7
_FEW_INDEPENDENT_ROWS = (400, 800)
"""A classifier's shrinkage is full up to the first count, and ends at the second."""


class Stop(NamedTuple):
    most_epochs: int
    patience: int
    least_gain: float = 0
    """An epoch resets the patience only if it lowers the best loss by this fraction."""
    validates: bool = True
    """If this is false, no rows are held out by default, and the rule reads the training loss."""
    final_epochs: float = 0
    """The fit goes on from its best epoch on all the rows, for this many epochs for each one that it took."""
    tolerance: float = 0
    """A later epoch is preferred to the one with the least loss, unless its loss is higher by over this fraction."""


class _Tier(NamedTuple):
    """How an ensemble is built and trained on a table of fewer than `rows`."""

    rows: float
    members: int
    units: int
    batch_size: int
    weight_decay: float
    averaged_epochs: int
    stop: Stop


_TIERS = (
    _Tier(1000, 8, 64, 32, 0.03, 4, Stop(200, 20, 1e-3, final_epochs=0.5)),
    _Tier(2000, 8, 64, 64, 0.03, 4, Stop(200, 10, 1e-3, final_epochs=0.5)),
    _Tier(_SMALL_TABLE_ROWS, 8, 64, 128, 0.03, 4, Stop(200, 10, 1e-3, final_epochs=0.5)),
    _Tier(20_000, 4, 64, 256, 0.03, 2, Stop(40, 5, 3e-3, final_epochs=0.5)),
    _Tier(100_000, 4, 32, 256, 0.01, 2, Stop(40, 3, 5e-3)),
    _Tier(math.inf, 4, 32, 512, 0.01, 2, Stop(40, 2, 5e-3)),
)


def ensemble(width: int, surveyed: TargetSurvey) -> Ensemble:
    """Choose the default network's members and units. Many classes or a very wide row get more units."""
    tier = _tier(surveyed.rows)
    needed = _power_of_two(max(surveyed.target.width, width / 8))
    return Ensemble(tier.members, min(_MOST_UNITS, max(tier.units, needed)))


def is_skewed(target: Target) -> bool:
    """Tell whether a non-negative target is so skewed that squared error would fit only its large values."""
    return target.variation > _SKEWED_VARIATION


def ensemble_batch_size(rows: int) -> int:
    return _tier(rows).batch_size


def ensemble_optimizer(rows: int, steps_in_epoch: int) -> Call:
    """Return an optimizer with a high learning rate, whose noise a moving average of the weights removes."""
    tier = _tier(rows)
    momentum = round(1 - 1 / (tier.averaged_epochs * steps_in_epoch), 6)
    arguments = {"learning_rate": 0.02, "weight_decay": tier.weight_decay, "adaptive_weight_decay": True}
    return Call("AdamW", {**arguments, "beta_2": 0.99, "use_ema": True, "ema_momentum": momentum})


def shrinkage(independent_rows: int) -> float:
    """Return how strongly a classifier is guarded against overfitting, from 0 to 1.

    The network separates a few hundred rows within ten epochs, and the log loss then rewards ever larger weights.
    So few validation rows often lack the confident errors that would show this.
    """
    few, enough = _FEW_INDEPENDENT_ROWS
    return min(1.0, max(0.0, (enough - independent_rows) / (enough - few)))


def with_strong_decay(optimizer: Call, strength: float) -> Call:
    """Return the optimizer with a fixed weight decay, since the loss on memorised rows says nothing of the noise."""
    usual = _TIERS[0].weight_decay
    arguments = {name: value for name, value in optimizer.arguments.items() if name != "adaptive_weight_decay"}
    return Call(optimizer.name, {**arguments, "weight_decay": round(usual * (_STRONG_DECAY / usual) ** strength, 2)})


def hidden_layers(width: int, surveyed: TargetSurvey) -> list[Any]:
    """Return the default layers for a single array feature, which widen with the input and the output."""
    units = min(_MOST_UNITS, max(64, _power_of_two(max(width, surveyed.target.width))))
    factor = _penalty(width, surveyed)
    penalty = {"class_name": "L2", "config": {"l2": factor}} if factor else None
    return [
        {"class_name": "Dense", "config": {"units": size, "activation": "relu", "kernel_regularizer": penalty}}
        for size in (units, units // 2)
    ]


def plain_optimizer(width: int, surveyed: TargetSurvey, is_users_network: bool) -> Call:
    """Return the default optimizer. A small table has few steps in an epoch, so it gets a higher rate."""
    if is_users_network or surveyed.rows >= _SMALL_TABLE_ROWS:
        return Call("adam")
    # On a noisy table a high rate would make the weights jitter, and early stopping would keep a lucky epoch.
    return Call("adam", {"learning_rate": round(0.005 - _penalty(width, surveyed) / 40, 6)})


def validation_share(rows: int, ends_on_all_rows: bool) -> float:
    """Return the share to hold out.

    More rows find a better stopping point, and cost little if trained on afterwards.
    """
    if rows < _TINY_TABLE_ROWS:
        return 0
    return 2 * VALIDATION_SHARE if ends_on_all_rows else VALIDATION_SHARE


def stop(rows: int, has_ensemble_recipe: bool) -> Stop:
    if has_ensemble_recipe:
        return _tier(rows).stop
    return Stop(500, 50) if rows < _SMALL_TABLE_ROWS else Stop(100, 5)


def search_space(first_settings: Settings) -> Space:
    """Return the default search space, which is centred on the settings of the first trial."""
    rate, batch_size = first_settings.get("learning_rate", 0.001), int(first_settings["batch_size"])
    space: dict[str, Range | list[float]] = {"batch_size": [max(1, batch_size // 2), batch_size, 2 * batch_size]}
    if "members" not in first_settings:
        return {**space, "learning_rate": Range(rate / 5, rate * 10)}
    space.update(units=[first_settings["units"], 2 * first_settings["units"]])
    if decay := first_settings.get("weight_decay"):
        space["weight_decay"] = Range(decay / 4, decay * 6)
    return {**space, "learning_rate": Range(rate / 5, rate * 2)}


def _tier(rows: int) -> _Tier:
    return next(tier for tier in _TIERS if rows < tier.rows)


def _power_of_two(least: float) -> int:
    return 1 << max(0, math.ceil(math.log2(least)))


def _penalty(width: int, surveyed: TargetSurvey) -> float:
    """Return the L2 penalty.

    A regression with few rows for each input learns noise, which a small split notices too late.
    """
    if surveyed.target.TASK != REGRESSION or surveyed.rows >= _SMALL_TABLE_ROWS:
        return 0
    return min(_MAX_PENALTY, round((15 * (width - 1) / surveyed.rows) ** 2, 4))
