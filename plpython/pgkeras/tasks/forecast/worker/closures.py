"""States of the known features in which a series is always zero, such as a shop's closed days."""

from __future__ import annotations

import numpy as np

from pgkeras.tasks.forecast.spec.forecast import Forecast
from pgkeras.tasks.forecast.spec.messages import is_closure
from pgkeras.tasks.forecast.worker.panel import Panel, or_zero


def tallies(forecast: Forecast, panel: Panel) -> np.ndarray:
    """Return the totals that `is_closure` takes, in the shape (totals, series, states)."""
    inside = _states(forecast, panel)[:, : panel.end]
    amounts = np.stack([~np.isnan(panel.past), panel.past == 0, or_zero(np.abs(panel.past))], axis=1)
    within = amounts @ inside
    return np.concatenate([within, amounts.sum(axis=2, keepdims=True) - within], axis=1).transpose(1, 0, 2)


def closed_steps(forecast: Forecast, panel: Panel) -> np.ndarray:
    """Return which steps are closed, both so far and ahead.

    A state closes a series if that series' own past shows it. A state that closed the training series does so too,
    unless this series has had a value in it.
    """
    totals = tallies(forecast, panel)
    steps, zeros = totals[:2]
    is_shared = np.isin(np.arange(steps.shape[1]), forecast.closures)
    closes = is_closure(*totals) | (is_shared & (zeros == steps))
    return np.asarray((_states(forecast, panel) & closes[:, None]).any(axis=2))


def _states(forecast: Forecast, panel: Panel) -> np.ndarray:
    """Return which states hold, in the shape (series, steps, states). Stored models refer to them by position.

    Each signal is either zero or not. A column of categories has one more state, which is its commonest value.
    """
    signals, zeros, usual, first = panel.signals, np.zeros(panel.signals.shape[2], np.float32), [], 0
    for column in forecast.known:
        if column.categories is None:
            zeros[first] = np.nan if column.logarithm else np.clip(-column.centre / column.scale, -1e30, 1e30)
        else:
            usual.append((signals[:, :, first : first + column.signals] == 0).all(axis=2, keepdims=True))
        first += column.signals
    return np.concatenate([signals == zeros, (signals < zeros) | (signals > zeros), *usual], axis=2)
