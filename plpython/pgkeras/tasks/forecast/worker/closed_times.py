"""Finds the times at which one series is closed while others are open, such as a shop that shuts on Sundays."""

from __future__ import annotations

import numpy as np

from pgkeras.tasks.forecast.spec.clock import WEEK, Clock

_LEAST_WEEKS, _MOST_WEEKS = 3, 8
_LEAST_FULLNESS = 0.85
"""In a series with more gaps than this allows, an empty slot may be chance."""


def closed_ahead(clock: Clock, owners: np.ndarray, steps: np.ndarray, lengths: np.ndarray, horizon: int) -> np.ndarray:
    """Mark the steps ahead whose slot of the week each series has lately left empty, in the shape (series, horizon).

    `owners` and `steps` have the series and the step of each value, where a series ends at step 0.
    """
    week, count = len(clock.open_slots) or WEEK // clock.slot_size, len(lengths)
    weeks = np.minimum(lengths // week, _MOST_WEEKS)
    is_recent = steps > -week * weeks[owners]
    used, values = np.unique_counts(owners[is_recent] * week + steps[is_recent] % week)
    # One value in the most weeks is an exception, such as a Sunday before Christmas.
    is_open = values > weeks[used // week] // _MOST_WEEKS
    used, values = used[is_open], values[is_open]
    chances = weeks * np.bincount(used // week, minlength=count)
    is_full = (np.bincount(used // week, values, count) >= _LEAST_FULLNESS * chances) & (chances > 0)
    ahead = np.arange(count)[:, None] * week + np.arange(1, horizon + 1) % week
    return np.asarray(~np.isin(ahead, used) & (is_full & (weeks >= _LEAST_WEEKS))[:, None])
