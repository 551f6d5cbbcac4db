"""The slopes of a regression's target at the ends of each numeric feature's range.

The default network levels off beyond that range, so these slopes tell how wrong it may be there.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pgkeras.spec.profile import Trend
from pgkeras.spec.rounding import DOWN, UP, rounded, two_digits

_KNOTS = (0.002, 0.25, 0.75, 0.998)
"""A feature's range is cut into pieces at these quantiles."""
_MOST_FEATURES = 128
_LEAST_ROWS = 20
_RIDGE = 1e-3


def learn_trends(features: Mapping[int, np.ndarray], target: np.ndarray) -> list[Trend]:
    """Fit an additive, piecewise-linear model by ridge regression. `features` maps positions to columns of floats."""
    knots = {place: _knots(column) for place, column in features.items()}
    places = [place for place in features if len(knots[place]) > 1][:_MOST_FEATURES]
    if not places or len(target) < _LEAST_ROWS:
        return []
    pieces = [_pieces(features[place], knots[place]) for place in places]
    design = np.hstack(pieces)
    products = design.T @ design
    products[np.diag_indices_from(products)] *= 1 + _RIDGE
    rises = np.linalg.solve(products + _RIDGE * np.eye(len(products)), design.T @ (target - target.mean()))
    trends = []
    for place, own in zip(places, np.split(rises, np.cumsum([each.shape[1] for each in pieces])), strict=False):
        low, high = knots[place][[0, -1]].tolist()
        slopes, overall = np.abs(own / np.diff(knots[place])), abs(own.sum()) / (high - low)
        ends = [two_digits(float(max(slope, overall))) for slope in slopes[[0, -1]]]
        tolerance = (high - low) / 100
        if np.isfinite(ends).all() and any(ends):
            trends.append(Trend(place, rounded(low, tolerance, DOWN), rounded(high, tolerance, UP), *ends))
    return trends


def _knots(column: np.ndarray) -> np.ndarray:
    """Return distinct quantiles, or none if there are too few values or their range overflows."""
    present = column[np.isfinite(column)]
    knots = np.unique(np.quantile(present, _KNOTS, method="nearest")) if len(present) >= _LEAST_ROWS else present[:0]
    return knots if np.isfinite(knots[-1:] - knots[:1]).all() else knots[:0]


def _pieces(column: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return how far each row has come through each piece, centred. A missing value is at the centre."""
    shares = np.clip((column[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
    return np.asarray(np.nan_to_num(shares - np.nanmean(shares, axis=0)))
