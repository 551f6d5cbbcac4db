"""Choosing a forecaster's blend and the widths of its intervals, from the held-out ends of the series.

A few windows prove little, so both start from defaults and move away from them as the evidence grows.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from pgkeras.tasks.forecast.spec.forecast import COVERAGES, normal_stretch
from pgkeras.tasks.forecast.spec.messages import BLENDS, STRETCH_EDGES, Backtest

_CAUTION = 1.5
"""Moving all the weight to another method must lower the error by this share, divided by the root of the windows."""
_LEAST_CAUTION = 0.5
"""This much caution remains however many series there are, since they all end in the same period."""
_MOST_TRUST = 0.7
"""Validation gets at most this weight.

Series share their shocks, so even very many show only what one period was like.
"""
_USUAL_STRETCH = 1.08
_SMOOTHERS_STRETCH = 1.2
"""The smoothers' intervals need more stretch than the network's, which allow for changes of direction."""
_FINISHED_ERROR = 0.95
"""The finished model errs less than it did in validation, where it saw less of each series."""
_PRIOR_MISSES = 3
_VALUES_PER_WINDOW = 3
"""The errors within one window are correlated, so it counts as only this many independent values."""
_LEAST_STRETCH = 0.5


def usual_blend(has_network: bool) -> list[float]:
    return [0.6, 0.4, 0.0] if has_network else [0.0, 0.9, 0.1]


def chosen_blend(test: Backtest, has_network: bool) -> list[float]:
    usual, windows = usual_blend(has_network), test.counts.get("mase", 0)
    errors = {tuple(blend): error for blend, error in zip(BLENDS, test.blend_errors) if has_network or not blend[0]}
    usual_error = errors[tuple(usual)]
    if not usual_error:
        return usual

    def cost(blend: tuple[float, ...]) -> float:
        distance = sum((share - other) ** 2 for share, other in zip(blend, usual)) / 2
        return float(errors[blend] / usual_error + distance * (_LEAST_CAUTION + _CAUTION / (2 + windows) ** 0.5))

    return list(min(errors, key=cost))


def chosen_stretches(test: Backtest, has_network: bool) -> list[list[float]]:
    values = sum(map(sum, test.stretches))
    independent = min(1, _VALUES_PER_WINDOW * test.counts.get("smape", 0) / values) if values else 0
    prior = _USUAL_STRETCH if has_network else _SMOOTHERS_STRETCH
    return [_stretches(counts, sum(counts) * independent, prior) for counts in test.stretches]


def _stretches(counts: Sequence[int], evidence: float, prior: float) -> list[float]:
    stretches = []
    for coverage in COVERAGES:
        usual = prior * abs(normal_stretch(coverage))
        misses = evidence * min(coverage, 1 - coverage)
        trust = _MOST_TRUST * misses / (misses + _PRIOR_MISSES)
        found = max(_FINISHED_ERROR * _quantile(counts, coverage), _LEAST_STRETCH * usual) if misses else usual
        stretches.append(round(usual + trust * (found - usual), 4))
    return list(itertools.accumulate(stretches, max))


def _quantile(counts: Sequence[int], share: float) -> float:
    wanted = share * sum(counts)
    for low, high, count in zip([0, *STRETCH_EDGES], STRETCH_EDGES, counts):
        if count and count >= wanted:
            return low + (high - low) * wanted / count
        wanted -= count
    return STRETCH_EDGES[-1]
