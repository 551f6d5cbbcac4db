"""The methods of statsforecast that madlib_fit_series is compared with."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from statsforecast.models import MSTL, AutoETS, CrostonClassic, SeasonalNaive, Theta, WindowAverage

_RECENT_STEPS = 28
PEERS: dict[str, Callable[[int, int], Any]] = {
    "AutoETS": lambda season, length: AutoETS(season_length=season),
    "Theta": lambda season, length: Theta(season_length=season),
    "MSTL": lambda season, length: MSTL(season_length=season) if 1 < season < length / 2 else AutoETS(),
    "Croston": lambda season, length: CrostonClassic(),
    "Recent mean": lambda season, length: WindowAverage(window_size=min(_RECENT_STEPS, length)),
    "Seasonal naive": lambda season, length: SeasonalNaive(season_length=season),
}
"""Each peer is made from the season and the length of a series."""


def forecasts_of(peer: str, pasts: Sequence[np.ndarray], season: int, horizon: int) -> tuple[np.ndarray, float]:
    """Return a peer's forecasts and its CPU seconds, in one process and after a first call that compiles it."""

    def forecast(past: np.ndarray) -> np.ndarray:
        try:
            return np.asarray(PEERS[peer](season, len(past)).forecast(past, horizon)["mean"])
        except NotImplementedError:  # AutoETS refuses the shortest series.
            return np.full(horizon, past[-1])

    with warnings.catch_warnings(action="ignore"):
        forecast(pasts[0])
        started = time.process_time()
        return np.array([forecast(past) for past in pasts]), time.process_time() - started
