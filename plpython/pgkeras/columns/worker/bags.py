"""What the kinds share whose rows are bags of numbered items, such as terms and tags."""

from __future__ import annotations

import numpy as np

_LEAST_SHARERS = 2
"""A mean leaves out the items that fewer rows have, so that a stored mean gives no single row away."""


def mean_values(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.mean(axis=0) * (np.count_nonzero(values, axis=0) >= _LEAST_SHARERS))


def mean_bag(bags: np.ndarray, size: int) -> np.ndarray:
    """Return the bag of the items with the greatest mean weights. Each row has numbers and then their weights."""
    numbers, weights = (half.ravel() for half in np.hsplit(bags, 2))
    sharers, sums = (np.bincount(numbers.astype(np.intp), each, size + 1) for each in (None, weights))
    means = sums / len(bags) * (sharers >= _LEAST_SHARERS)
    heaviest = np.argsort(-means, kind="stable")[: bags.shape[1] // 2]
    return np.concatenate([heaviest * (means[heaviest] > 0), means[heaviest]])
