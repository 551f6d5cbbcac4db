"""Dividing rows into a few strata of similar rows, and weighting one representative of each."""

from __future__ import annotations

import numpy as np

_LEAST_IMPORTANCE = 0.1
"""An input with no linear effect may still have another, so it keeps this share of the greatest importance."""
_ANSWER_RIDGE = 1e-6
_RIDGES = (1e-4, 1e-3, 1e-2, 1e-1, 1, 10)
_MOST_DIVERGENCE = 0.1
"""Calibrated weights stay this near to the strata's shares, in nats."""
_STEPS = 30


class Space:
    """The rows' inputs and answers, centred, and scaled by how much each input moves the answer."""

    def __init__(self, inputs: np.ndarray, answers: np.ndarray) -> None:
        values = np.nan_to_num(np.hstack([inputs, answers], dtype=np.float64))
        self._width = width = inputs.shape[1]
        self._mean, deviation = values.mean(axis=0), values.std(axis=0)
        self._scale = np.where(deviation > 1e-9 * np.abs(self._mean), 1 / (deviation + 1e-300), 0)
        standard = np.nan_to_num((values - self._mean) * self._scale)
        covariance = standard[:, :width].T @ standard / len(standard)
        slopes = np.linalg.solve(covariance[:, :width] + 0.01 * np.eye(width), covariance[:, width:])
        importance = np.sqrt(np.square(slopes).mean(axis=1))
        importance = importance / (importance.max() + 1e-30) + _LEAST_IMPORTANCE
        factors = np.r_[importance, np.full(answers.shape[1], answers.shape[1] ** -0.5)]
        self._scale *= factors
        self.points = standard * factors

    def calibrated(self, shares: np.ndarray, inputs: np.ndarray, answers: np.ndarray, used: np.ndarray) -> np.ndarray:
        """Rake the representatives' shares, so that their weighted means are those of the rows.

        The mask `used` chooses the inputs. Their means are met only as closely as a small change of the shares allows.
        """
        points = np.nan_to_num((np.hstack([inputs, answers], dtype=np.float64) - self._mean) * self._scale)
        of_inputs, of_answers = np.hsplit(points, [self._width])
        for ridge in _RIDGES:
            weights = _raked(shares, np.hstack([of_inputs[:, used] / ridge**0.5, of_answers / _ANSWER_RIDGE**0.5]))
            if weights @ np.log(weights / shares + 1e-300) <= _MOST_DIVERGENCE:
                return weights
        return shares


def _raked(shares: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Minimise the weights' divergence from the shares, plus half of the squared length of the points' weighted mean.

    This is entropy balancing, solved by Newton's method on its dual.
    """

    def tilted(multipliers: np.ndarray) -> tuple[np.ndarray, float]:
        logits = np.log(shares) + points @ multipliers
        total = np.logaddexp.reduce(logits)
        return np.exp(logits - total), total + multipliers @ multipliers / 2

    multipliers = np.zeros(points.shape[1])
    weights, objective = tilted(multipliers)
    for _ in range(_STEPS):
        mean = weights @ points
        step = np.linalg.solve((points - mean).T * weights @ (points - mean) + np.eye(len(mean)), mean + multipliers)
        trials = (multipliers - step / 2**halvings for halvings in range(20))
        better = next((each for each in trials if tilted(each)[1] < objective - 1e-9), None)
        if better is None:
            break
        multipliers, (weights, objective) = better, tilted(better)
    return weights


def stratified(points: np.ndarray, count: int, least_rows: int) -> list[np.ndarray]:
    """Return up to `count` groups of row numbers. Each step makes the cut that most reduces the sum of squares."""
    everything = np.arange(len(points))
    groups = [(everything, *_best_cut(points, everything, least_rows))]
    while len(groups) < count:
        chosen = max(range(len(groups)), key=lambda number: groups[number][1])
        halves = groups[chosen][2]
        if not halves:
            break
        groups[chosen : chosen + 1] = [(half, *_best_cut(points, half, least_rows)) for half in halves]
    return [group for group, _, _ in groups]


def _best_cut(points: np.ndarray, group: np.ndarray, least_rows: int) -> tuple[float, list[np.ndarray]]:
    """Cut the group across its principal axis. Return the fall in the sum of squares, and the two halves."""
    rows = len(group)
    if rows < 2 * least_rows:
        return -1.0, []
    centred = points[group] - points[group].mean(axis=0)
    places = centred[:, np.square(centred).sum(axis=0).argmax()]
    for _ in range(3):
        axis = places @ centred
        places = centred @ (axis / (np.linalg.norm(axis) + 1e-300))
    order = np.argsort(places, kind="stable")
    sizes = np.arange(least_rows, rows - least_rows + 1)
    falls = np.square(np.cumsum(places[order])[sizes - 1]) * rows / (sizes * (rows - sizes))
    size = sizes[falls.argmax()] if falls.any() else rows // 2
    return float(falls.max()), [np.sort(group[half]) for half in np.split(order, [size])]
