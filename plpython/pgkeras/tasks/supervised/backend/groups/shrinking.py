"""How far the rows of a group that falls back are believed. The other groups tell, as in empirical Bayes."""

from __future__ import annotations

import bisect
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

Moments = Sequence[tuple[float, float]]
"""These are a mean and a standard deviation for each element of a target."""

_PRIOR_ROWS = 2
"""A rate is smoothed with at least this many rows, as in Laplace's rule of succession."""
_PEER_ROWS = 8
"""A large group's scale counts as this many rows of a small one."""
_CHANCE_VARIANCES = 4
"""A mean that lies over two standard errors from the others stands out, however alike those are."""


def with_shrunken_scales(own: Moments, rows: int, peers: Sequence[Moments]) -> Moments:
    """Move each scale towards that of the large group with the nearest mean, as far as chance could explain the gap.

    For each element, `peers` has the moments of the large groups in rising order.
    """
    shrunken = []
    for (mean, scale), others in zip(own, peers):
        place = bisect.bisect(others, (mean, scale))
        _, nearest = min((abs(other - mean), size) for other, size in others[max(0, place - 1) : place + 1])
        if degrees := rows - 1:
            chance = 3 / degrees**0.75  # A sample's scale is this near the truth in logarithms, about 19 times in 20.
            gap = min(max(math.log(nearest) - math.log(scale), -chance), chance)
            nearest = scale * math.exp(gap * _PEER_ROWS / (_PEER_ROWS + degrees))
        shrunken.append((mean, nearest))
    return shrunken


def trust_in_means(groups: Sequence[Moments], rows: Sequence[int]) -> list[float]:
    """Return the weight of each group's own mean. In an array, the element that differs most decides."""
    by_element = []
    for moments in zip(*groups):
        centre, unit = fmean(mean for mean, _ in moments), max(scale for _, scale in moments)
        distances = [((mean - centre) / unit) * ((mean - centre) / unit) for mean, _ in moments]
        by_element.append(_trust(distances, [(scale / unit) ** 2 / count for (_, scale), count in zip(moments, rows)]))
    return [max(each) for each in zip(*by_element)]


def trust_in_rates(groups: Sequence[Mapping[int, int]], rows: Sequence[int]) -> list[float]:
    """Return the weight of each group's own rates, given its rows of each class. A set of labels has no such counts."""
    most = [count / (count + _PRIOR_ROWS) for count in rows]
    totals: Counter[int] = Counter()
    for group in groups:
        totals.update(group)
    if not totals:
        return most
    everyone = sum(rows)
    squares = math.fsum((total / everyone) ** 2 for total in totals.values())
    distances = [
        squares + math.fsum(own / count * (own / count - 2 * totals[label] / everyone) for label, own in group.items())
        for group, count in zip(groups, rows)
    ]
    return [*map(min, most, _trust(distances, [(1 - squares) / count for count in rows]))]


def _trust(distances: Sequence[float], noises: Sequence[float]) -> list[float]:
    """Return the true share of each squared distance from the centre. Sampling adds the variance `noises` to it."""
    between = max(0.0, fmean(distances) - fmean(noises))
    signals = [max(between, distance - _CHANCE_VARIANCES * noise) for distance, noise in zip(distances, noises)]
    return [signal / (signal + noise) if signal else 0.0 for signal, noise in zip(signals, noises)]
