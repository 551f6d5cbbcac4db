"""The formulas that turn totals into metrics. madlib_evaluate and the aggregate madlib_metrics both use them.

A count may be a sum of row weights. An undefined metric is NaN.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from itertools import accumulate

Metrics = dict[str, float]

LEAST_PROBABILITY = 1e-7
"""Keras's cross-entropy clips a probability to this."""


def regression_errors(
    rows: float, absolute: Sequence[float], squared: Sequence[float], spread: Sequence[float], scales: Sequence[float]
) -> Metrics:
    """Compute the errors from each target element's sums of absolute errors, squared errors and squared deviations.

    They are in units of its `scale`. With several elements, mae and rmse are over them all, and r2 weights each by its
    variance.
    """
    varying = [(errors, total, scale) for errors, total, scale in zip(squared, spread, scales) if total > 0]
    largest = max((scale for _, _, scale in varying), default=1)
    unexplained = sum(errors * (scale / largest) ** 2 for errors, _, scale in varying)
    variation = sum(total * (scale / largest) ** 2 for _, total, scale in varying)
    return {
        "mae": sum(total / rows * scale / len(scales) for total, scale in zip(absolute, scales)),
        "rmse": root_mean_square(rows, squared, scales),
        "r2": 1 - unexplained / variation if varying else math.nan,
    }


def root_mean_square(rows: float, squared: Sequence[float], scales: Sequence[float]) -> float:
    roots = (math.sqrt(max(total, 0) / rows) * scale for total, scale in zip(squared, scales))
    return math.hypot(*roots) / math.sqrt(len(scales))


def macro_averages(labels: Iterable[Sequence[float]]) -> Metrics:
    """Average over labels, each with its hits, true rows and predicted rows.

    A ratio with no rows is 0, as in scikit-learn.
    """
    ratios = [
        (_ratio(hits, predicted), _ratio(hits, actual), _ratio(2 * hits, actual + predicted))
        for hits, actual, predicted in labels
    ]
    means = [math.fsum(each) / len(each) for each in zip(*ratios)] or [math.nan] * 3
    return dict(zip(("macro_precision", "macro_recall", "macro_f1"), means))


def area_under_curve(negatives: Sequence[float], positives: Sequence[float]) -> float:
    """Return the AUC from each score's negative and positive rows, in rising order of score. A tie counts as half."""
    at_or_below, ties = (sum(map(operator.mul, positives, each)) for each in (accumulate(negatives), negatives))
    pairs = sum(negatives) * sum(positives)
    return (at_or_below - ties / 2) / pairs if pairs else math.nan


def entropy(shares: Iterable[float]) -> float:
    """Return the cross-entropy of always predicting the classes' shares."""
    return abs(math.fsum(share * math.log(share) for share in shares if share > 0))


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
