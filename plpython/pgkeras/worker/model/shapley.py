"""Shapley values: each feature's share in the way from the mean answer for some reference rows to that for one row."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

_ROWS = 2048
"""An explanation sends about this many rows through the network."""
_VALUES_AT_ONCE = 4 * 1024**2

Answer = Callable[[np.ndarray], np.ndarray]
"""This function maps rows of the network's joined inputs to one number for each."""


def shapley_values(
    answer: Answer, row: np.ndarray, references: np.ndarray, weights: np.ndarray, owners: np.ndarray, prediction: float
) -> tuple[float, np.ndarray]:
    """Return the baseline, and a contribution for each feature.

    The references' `weights` add up to 1. `owners` has the feature at each position of a row.
    """
    features, starts = int(owners.max()) + 1, answer(references)

    def mixed(sources: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """Return the answer for each of these references, with the row's values of the features that are taken."""
        step = max(1, _VALUES_AT_ONCE // len(row))
        pieces = [
            answer(np.where(taken[first : first + step, owners], row, references[sources[first : first + step]]))
            for first in range(0, len(sources), step)
        ]
        return np.concatenate([np.empty(0), *pieces])

    is_small = features < _ROWS.bit_length() and len(references) << features <= _ROWS
    contributions = (_exact if is_small else _sampled)(mixed, features, starts, weights, prediction)
    return float(starts @ weights), contributions


def _exact(
    mixed: Callable[[np.ndarray, np.ndarray], np.ndarray],
    features: int,
    starts: np.ndarray,
    weights: np.ndarray,
    prediction: float,
) -> np.ndarray:
    """Compute exact Shapley values, from the mean prediction for every subset of the features."""
    subsets = (np.arange(2**features)[:, None] >> np.arange(features) & 1).astype(bool)
    inner, count = subsets[1:-1], len(starts)
    answers = mixed(np.tile(np.arange(count), len(inner)), np.repeat(inner, count, axis=0))
    worths = np.r_[starts @ weights, answers.reshape(len(inner), count) @ weights, prediction]
    chances = np.array([1 / (features * math.comb(features - 1, size)) for size in range(features)])
    contributions = np.empty(features)
    for feature in range(features):
        without = np.flatnonzero(~subsets[:, feature])
        contributions[feature] = chances[subsets[without].sum(axis=1)] @ (
            worths[without + 2**feature] - worths[without]
        )
    return contributions


def _sampled(
    mixed: Callable[[np.ndarray, np.ndarray], np.ndarray],
    features: int,
    starts: np.ndarray,
    weights: np.ndarray,
    prediction: float,
) -> np.ndarray:
    """Estimate Shapley values from permutations, each of which turns a reference into the row feature by feature."""
    pairs = max(1, _ROWS // (2 * len(starts) * features))
    turns = _turns(pairs * len(starts), features)  # The shape is (walks, features).
    sources = np.arange(len(turns)) % len(starts)
    taken = turns[:, None, :] < np.arange(1, features)[:, None]  # The shape is (walks, features - 1, features).
    between = mixed(np.repeat(sources, features - 1), taken.reshape(-1, features)).reshape(len(turns), -1)
    steps = np.diff(np.column_stack([starts[sources], between, np.full(len(turns), prediction)]), axis=1)
    return np.asarray(np.average(np.take_along_axis(steps, turns, axis=1), axis=0, weights=weights[sources]))


@functools.lru_cache(maxsize=16)
def _turns(orders: int, features: int) -> np.ndarray:
    """Return fixed permutations and their reverses. Such antithetic pairs share pairwise interactions exactly."""
    forwards = np.random.default_rng(0).permuted(np.tile(np.arange(features), (orders, 1)), axis=1)
    return np.vstack([forwards, features - 1 - forwards])
