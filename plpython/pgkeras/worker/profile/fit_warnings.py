"""The tests behind two fit warnings: a model that is no better than a constant, and a column that leaks the target."""

from __future__ import annotations

import numpy as np

_LEAST_PROBABILITY = 1e-7
_PLAIN_GAIN = 0.1
"""A gain below this share of the baseline's error counts only if it is also statistically significant."""
_STANDARD_ERRORS = 2
_LEAST_ROWS = 50
_GIVEAWAY = 0.05
"""A column leaks the target if its neighbouring rows keep less than this share of the target's spread."""


def classes_guessed_as_well(training: np.ndarray, truths: np.ndarray, probabilities: np.ndarray) -> bool:
    """Return whether the classes' shares in `training` do as well as the model, in both log loss and accuracy."""
    width = probabilities.shape[1]
    shares = np.bincount(training[training >= 0], minlength=width)
    probabilities, truths = probabilities[truths >= 0], truths[truths >= 0]

    def errors(answers: np.ndarray) -> list[np.ndarray]:
        given = np.maximum(answers[np.arange(len(truths)), truths], _LEAST_PROBABILITY)
        return [-np.log(given), 1.0 * (answers.argmax(axis=1) != truths)]

    guess = np.broadcast_to(shares / max(shares.sum(), 1e-30), probabilities.shape)
    return not any(map(_beats, errors(probabilities), errors(guess)))


def numbers_guessed_as_well(training: np.ndarray, truths: np.ndarray, outputs: np.ndarray) -> bool:
    """Return whether the mean of `training` does as well as the model, in both squared and absolute error."""
    ours, guessed = (np.abs(truths - each, dtype=np.float64) for each in (outputs, training.mean(axis=0)))
    return not any(_beats((ours**power).mean(axis=1), (guessed**power).mean(axis=1)) for power in (1, 2))


def _beats(errors: np.ndarray, guessed: np.ndarray) -> bool:
    if not len(errors):
        return False
    gains = guessed - errors
    by_chance = _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
    return bool(gains.mean() > min(by_chance, _PLAIN_GAIN * guessed.mean()))


def gives_away(column: np.ndarray, target: np.ndarray) -> bool:
    """Return whether rows that are neighbours in the column agree on the target, as in Chatterjee's correlation.

    The rows come in no order, so those with equal values are neighbours at random.
    """
    rows = len(target)
    if column.ndim > 1 or target.ndim > 1 or rows < _LEAST_ROWS:
        return False
    _, places, counts = np.unique(target, return_inverse=True, return_counts=True)
    in_order = places[np.argsort(column, kind="stable")]
    if target.dtype.kind == "i":
        changes = np.count_nonzero(np.diff(in_order)) - (len(counts) - 1)  # Each class must begin somewhere.
        at_random = rows * (1 - np.square(counts / rows).sum()) - (len(counts) - 1)
    else:
        below = np.cumsum(counts) / rows
        changes = np.abs(np.diff(below[in_order])).sum()
        at_random = 2 * rows * np.sum(np.diff(below) * below[:-1] * (1 - below[:-1]))
    return bool(at_random >= 1 / _GIVEAWAY / 2 and changes < _GIVEAWAY * at_random)
