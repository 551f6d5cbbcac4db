"""What madlib_fit does unless told otherwise. docs/reference.md states these rules, and how well they hold."""

from __future__ import annotations

import math
from typing import Any

from pgkeras.engine.columns.base import TargetProfile
from pgkeras.spec.calls import Call
from pgkeras.spec.columns.base import REGRESSION

_TINY_TABLE_ROWS = 100
_SMALL_TABLE_ROWS = 5000
_MAX_PENALTY = 0.12


def hidden_layers(width: int, profile: TargetProfile) -> list[Any]:
    """Two layers that grow with the input and the output."""
    units = min(256, max(64, 2 ** math.ceil(math.log2(max(width, profile.target.width)))))
    factor = _penalty(width, profile)
    penalty = {"class_name": "L2", "config": {"l2": factor}} if factor else None
    return [
        {"class_name": "Dense", "config": {"units": size, "activation": "relu", "kernel_regularizer": penalty}}
        for size in (units, units // 2)
    ]


def optimizer(width: int, profile: TargetProfile, own_network: bool) -> Call:
    """An epoch of a small table is a few steps, and fewer still on each shard, so they are made longer."""
    if own_network or profile.rows >= _SMALL_TABLE_ROWS:
        return Call("adam")
    # Where noise is feared, long steps would shake the weights, and early stopping would keep a lucky shake.
    return Call("adam", {"learning_rate": round(0.005 - _penalty(width, profile) / 40, 6)})


def validation_share(rows: int) -> float:
    return 0.1 if rows >= _TINY_TABLE_ROWS else 0


def epoch_cap_and_patience(rows: int) -> tuple[int, int]:
    return (500, 50) if rows < _SMALL_TABLE_ROWS else (100, 5)


def _penalty(width: int, profile: TargetProfile) -> float:
    """Regression with few rows for each input learns the noise, and a small validation split notices too late."""
    if profile.target.TASK != REGRESSION or profile.rows >= _SMALL_TABLE_ROWS:
        return 0
    return min(_MAX_PENALTY, round((15 * (width - 1) / profile.rows) ** 2, 4))
