"""Finding series whose gaps may be zeros, as in a table that has rows only for the days with a sale.

Sales jump about, and are often a single unit. Readings, prices and balances stay near their previous value.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgkeras.tasks.forecast.worker.panel import Panel, last_known, mean_known, ratio, shifted

_LONGEST_PATTERN, _LEAST_CYCLES = 14, 3
_LEAST_BREAKS, _LEAST_GAPS = 4, 10
_LEAST_BREAKS_PER_VALUE = 0.1
_MANY_MISSING, _MOSTLY_MISSING = 0.15, 0.75
_MOST_NOT_POSITIVE = 0.05
"""A series of sales may have a few returns."""
_SMALL_COUNT, _LEAST_SMALL = 10, 0.1
_LEAST_ONES = 0.25
_LEAST_NOISE = 0.15
_LEAST_SKEWNESS = 1.1
_LEAST_SPREAD = 1 / 3
"""Unskewed values whose standard deviation is a smaller share of their mean are readings of a level."""
_WHOLE_COUNT, _WHOLE_MULTIPLE = 1e-3, 1e-5
"""These are distances from a whole number. Readings such as 1013.2 and 1013.4 are nearly multiples of each other."""
_LEAST_VARIATION = 0.8
"""Amounts must vary this much, as a share of the variation of a Poisson count with as many zeros as they have gaps."""


class Doubts(NamedTuple):
    """Each array has a value for each series."""

    breaks: np.ndarray
    """This counts the steps that break the pattern of gaps, and is 0 unless the values look like sales."""
    missing: np.ndarray
    """This is the share of steps that have no value, and is 0 unless the series is ambiguous by itself."""


def doubts(panel: Panel, seasons: Sequence[int]) -> Doubts:
    """Find the gaps that may be zeros. Those that recur with a season or a short cycle are closed times instead."""
    values = (~np.isnan(panel.past)).sum(axis=1)
    gaps, breaks = panel.lengths - values, _breaks(panel, seasons)
    missing = gaps / panel.lengths
    # Outages come in runs, which have far fewer ends than gaps by chance would.
    is_scattered = breaks >= missing * values
    breaks *= _looks_like_sales(panel, missing, is_scattered)
    is_irregular = breaks >= np.maximum(_LEAST_BREAKS, _LEAST_BREAKS_PER_VALUE * values)
    return Doubts(breaks, missing * (is_irregular & (gaps >= _LEAST_GAPS) & (missing >= _MANY_MISSING)))


def _breaks(panel: Panel, seasons: Sequence[int]) -> np.ndarray:
    """Count the steps that differ from one cycle earlier in having a value, for each series' best cycle."""
    has_value, lengths = ~np.isnan(panel.past), panel.lengths
    has_begun, fewest = np.logical_or.accumulate(has_value, axis=1), lengths
    for cycle in {*range(1, _LONGEST_PATTERN + 1), *seasons}:
        breaks = ((has_value[:, cycle:] != has_value[:, :-cycle]) & has_begun[:, :-cycle]).sum(axis=1)
        fewest = np.where(_LEAST_CYCLES * cycle <= np.maximum(lengths, 6), np.minimum(fewest, breaks), fewest)
    return fewest


@np.errstate(over="ignore", invalid="ignore")
def _looks_like_sales(panel: Panel, missing: np.ndarray, is_scattered: np.ndarray) -> np.ndarray:
    """Mark the series of small counts, small multiples of one price, or amounts that vary as sums of few sales do."""
    values = np.where(panel.past > 0, panel.past, np.nan)
    known, mean = ~np.isnan(values), mean_known(values)

    def share(is_so: np.ndarray, among: np.ndarray = known) -> np.ndarray:
        return ratio((is_so & among).sum(axis=1).astype(float), among.sum(axis=1))

    def is_whole(numbers: np.ndarray, distance: np.ndarray) -> np.ndarray:
        return share(np.abs(numbers - np.round(numbers)) < distance) >= 0.9

    variance, third_moment = (mean_known((values - mean[:, None]) ** power) for power in (2, 3))
    jumps = mean_known((values - shifted(last_known(values), 1)) ** 2) / 2
    noise = ratio(np.sqrt(jumps), mean)
    is_independent = jumps > variance / 2
    is_erratic = is_independent & (noise >= _LEAST_NOISE)
    is_dispersed = is_erratic & (noise >= _LEAST_VARIATION * _poisson_variation(missing))
    is_rare = missing >= _MOSTLY_MISSING

    counts = values * panel.magnitude[:, None]
    has_ones = share(counts < 1.5, known & shifted(~known, -1, False)) >= _LEAST_ONES
    small = share(counts < _SMALL_COUNT + 0.5)
    are_small = ((small >= 1 / 2) & is_independent) | ((small >= _LEAST_SMALL) & is_dispersed)
    are_counts = is_whole(counts, _WHOLE_COUNT * np.minimum(counts, 1)) & (has_ones | are_small)

    units = values / np.fmin.reduce(values, axis=1, keepdims=True)
    are_multiples = (
        is_whole(units, _WHOLE_MULTIPLE * units) & (share(units < 1.5) >= _LEAST_SMALL) & (is_erratic | is_rare)
    )

    is_skewed = (third_moment > _LEAST_SKEWNESS * variance**1.5) & (missing >= _MANY_MISSING)
    are_amounts = is_dispersed & (is_skewed | (is_rare & (np.sqrt(variance) >= _LEAST_SPREAD * mean)))

    is_positive = share(~known, ~np.isnan(panel.past)) <= _MOST_NOT_POSITIVE
    return np.asarray(is_positive & (are_counts | (is_scattered & (are_multiples | are_amounts))))


def _poisson_variation(zeros: np.ndarray) -> np.ndarray:
    """Return the coefficient of variation of the positive values of a Poisson count that has this share of zeros."""
    rate = -np.log(np.maximum(zeros, 1e-9))
    return np.asarray(np.sqrt(np.maximum((1 + rate) * (1 - zeros) / rate - 1, 0)))
