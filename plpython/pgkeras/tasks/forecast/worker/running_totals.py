"""Running totals, such as a meter's readings. They are forecast by their increments, which are never negative."""

from __future__ import annotations

import numpy as np

from pgkeras.tasks.forecast.spec.messages import LEAST_RISES
from pgkeras.tasks.forecast.worker.panel import last_known

_PROOF_OF_RISING = 48
"""A series that has not fallen in this many values is a running total, even if other series are not."""


def changes(past: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Count how often each series has risen, and how often it has fallen."""
    steps = np.diff(last_known(past))
    return (steps > 0).sum(axis=1), (steps < 0).sum(axis=1)


def is_running_total(past: np.ndarray, never_falls: bool) -> np.ndarray:
    """Return which series are running totals. `never_falls` says that the training series all were."""
    rises, falls = changes(past)
    counts = (~np.isnan(past)).sum(axis=1)
    is_proven = never_falls | ((counts >= _PROOF_OF_RISING) & (rises >= LEAST_RISES))
    return np.asarray(is_proven & (falls == 0) & (counts > 1))


def increments(totals: np.ndarray) -> np.ndarray:
    """Return each step's gain over the step before. What was gained during a gap is spread evenly over it."""
    places = np.where(np.isnan(totals), np.nan, np.arange(totals.shape[1]))
    earlier, later = last_known(np.vstack([totals, places])), last_known(np.vstack([totals, places])[:, ::-1])[:, ::-1]
    gains, spans = np.vsplit(later[:, 1:] - earlier[:, :-1], 2)
    return np.hstack([np.full((len(totals), 1), np.nan), gains / spans])
