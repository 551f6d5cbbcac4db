"""What the columns that are known in advance add to each series, by a regression on their seasonal differences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgkeras.tasks.forecast.spec.forecast import Effect
from pgkeras.tasks.forecast.worker.panel import Panel, mean_known, or_zero, ratio, trailing_mean

_LEAST_NOISE = 1e-5
_LEVEL_STEPS = 28


class Estimates(NamedTuple):
    slopes: np.ndarray
    precisions: np.ndarray
    """Both of the shape (series, signals)."""


class Regression:
    """Differences over a season remove the level and the season alike."""

    def __init__(self, panel: Panel, season: int) -> None:
        so_far = panel.signals[:, : panel.end]
        usual = np.where(np.isnan(so_far).all(axis=1), mean_known(panel.signals), mean_known(so_far))
        self.signals = or_zero(panel.signals - usual[:, None].astype(np.float32))
        """Less each series' own mean, which also stands for a missing one."""
        sizes = np.abs(panel.past)
        local = or_zero(trailing_mean(sizes, season * -(-_LEVEL_STEPS // season)))
        self.unit = np.where(panel.is_unsigned[:, None], local, mean_known(sizes)[:, None])
        """What a slope is a share of, at each step."""

        past = np.where(np.isnan(panel.past)[:, :, None], np.nan, self.signals[:, : panel.end])
        changes = panel.past[:, season:] - panel.past[:, :-season]
        unit = self.unit[:, season:]
        known = ~np.isnan(changes) & (unit > 1e-9)
        changes = ratio(np.where(known, changes, 0), unit)
        causes = np.where(known[:, :, None], past[:, season:] - past[:, :-season], 0).astype(np.float64)
        self._gram = causes.transpose(0, 2, 1) @ causes
        self._moments = (causes * changes[:, :, None]).sum(axis=1)

        ridge = 1e-3 * np.eye(causes.shape[2])
        slopes = np.linalg.solve(self._gram + ridge, self._moments[:, :, None])[:, :, 0]
        squares = (changes**2).sum(axis=1)
        spare = known.sum(axis=1) - causes.shape[2]
        # Two imagined rows keep a short series from looking exact.
        unexplained = np.maximum(squares - (slopes * self._moments).sum(axis=1), 0) + 2 * ratio(squares, known.sum(1))
        self._noise = np.maximum(unexplained / (np.maximum(spare, 0) + 2), _LEAST_NOISE)[:, None]
        self.own = Estimates(slopes, np.diagonal(self._gram, axis1=1, axis2=2) / self._noise * (spare > 1)[:, None])

    def shares(self, effects: Sequence[Effect]) -> np.ndarray:
        """Of `unit`, at every step. A series' slopes are drawn towards those of all, the more the less it shows."""
        means, precisions = np.array([(each.mean, max(each.spread, 1e-6) ** -2) for each in effects]).T
        gram = self._gram / self._noise[:, :, None] + np.diag(precisions + 1e-6)
        slopes = np.linalg.solve(gram, (self._moments / self._noise + means * precisions)[:, :, None])
        return np.asarray((self.signals @ slopes)[:, :, 0])
