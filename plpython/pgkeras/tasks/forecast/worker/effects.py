"""The effects of the known features on each series, estimated by a regression on their seasonal differences."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pgkeras.tasks.forecast.spec.forecast import UNKNOWN_EFFECT, Forecast
from pgkeras.tasks.forecast.worker.panel import Panel, mean_known, or_zero, ratio, trailing_mean

_LEAST_NOISE = 1e-5
_LEVEL_STEPS = 28
_RIDGE = 1e-3
_MOST_KNOTS, _KNOTS_IN_ALL = 5, 20
_KNOT_RIDGE = 0.1
_LEAST_SPARE_STEPS = 10
_LEAST_F_RATIO = 2.5
"""A curve is used only as far as its F statistic against a straight line exceeds this."""


class Estimates(NamedTuple):
    """The estimated effects. Both arrays have the shape (series, signals)."""

    slopes: np.ndarray
    precisions: np.ndarray


class _Fit(NamedTuple):
    gram: np.ndarray
    moments: np.ndarray
    slopes: np.ndarray
    unexplained: np.ndarray


class Regression:
    """A regression on differences over a season, which remove both the level and the season.

    Each signal has a slope, which is shrunk towards that of all the series. A number may also have a curve, which is
    a linear spline that each series estimates for itself.
    """

    def __init__(self, forecast: Forecast, panel: Panel) -> None:
        self._forecast, self._panel, season = forecast, panel, forecast.season
        so_far = panel.signals[:, : panel.end]
        usual = np.where(np.isnan(so_far).all(axis=1), mean_known(panel.signals), mean_known(so_far))
        self.signals = or_zero(panel.signals - usual[:, None].astype(np.float32))
        """The signals are centred on each series' own mean, which also stands in for a missing one."""
        sizes = np.abs(panel.past)
        local = trailing_mean(sizes, season * -(-_LEVEL_STEPS // season))
        self.unit = np.where(panel.is_unsigned[:, None], or_zero(local), mean_known(sizes)[:, None])
        """An effect is a share of this amount, which follows the series' level."""

        changes = panel.past[:, season:] - panel.past[:, :-season]
        self._known = ~np.isnan(changes) & (self.unit[:, season:] > 1e-9)
        changes = ratio(np.where(self._known, changes, 0), self.unit[:, season:])
        count, squares = self._known.sum(axis=1), (changes**2).sum(axis=1)
        self._curves = np.zeros(self.signals.shape[:2])
        if not forecast.is_legacy and any(column.categories is None for column in forecast.known):
            self._curves = self._fitted_curves(changes)
            changes = changes - self._differences(self._curves[:, :, None])[:, :, 0]

        self._fit = fit = _least_squares(self._differences(self.signals), changes, _RIDGE)
        spare = count - self.signals.shape[2]
        # A prior of two rows keeps a short series from looking exact.
        unexplained = fit.unexplained + 2 * ratio(squares, count)
        self._noise = np.maximum(unexplained / (np.maximum(spare, 0) + 2), _LEAST_NOISE)[:, None]
        self.by_series = Estimates(
            fit.slopes, np.diagonal(fit.gram, axis1=1, axis2=2) / self._noise * (spare > 1)[:, None]
        )

    def shares(self) -> np.ndarray:
        """Return the sum of the effects at every step, as a share of `unit`."""
        effects = self._forecast.effects or [UNKNOWN_EFFECT] * self.signals.shape[2]
        means, precisions = np.array([(each.mean, max(each.spread, 1e-6) ** -2) for each in effects]).T
        gram = self._fit.gram / self._noise[:, :, None] + np.diag(precisions + 1e-6)
        slopes = np.linalg.solve(gram, (self._fit.moments / self._noise + means * precisions)[:, :, None])
        return np.asarray((self.signals @ slopes)[:, :, 0] + self._curves)

    def removed(self, shares: np.ndarray) -> np.ndarray:
        """Return the values so far less these effects."""
        return np.asarray(self._panel.past - self.unit * shares[:, : self._panel.end])

    def _differences(self, columns: np.ndarray) -> np.ndarray:
        past, season = columns[:, : self._panel.end], self._forecast.season
        return np.where(self._known[:, :, None], past[:, season:] - past[:, :-season], 0).astype(np.float64)

    def _fitted_curves(self, changes: np.ndarray) -> np.ndarray:
        """Return how far the numbers' effects depart from straight lines, at every step."""
        known = self._forecast.known
        firsts = np.cumsum([0, *(column.signals for column in known)])
        numbers = [first for first, column in zip(firsts, known, strict=False) if column.categories is None]
        knots = min(max(_KNOTS_IN_ALL // len(numbers), 1), _MOST_KNOTS)
        hinges = np.concatenate([self._hinges(self.signals[:, :, number], knots) for number in numbers], axis=2)
        lines, count = self.signals.shape[2], hinges.shape[2]
        causes = self._differences(np.concatenate([self.signals, hinges], axis=2))
        straight = _least_squares(causes[:, :, :lines], changes, _RIDGE)
        curved = _least_squares(causes, changes, np.repeat([_RIDGE, _KNOT_RIDGE], [lines, count]))
        spare = self._known.sum(axis=1) - lines - count
        gain = (straight.unexplained - curved.unexplained) / count * (spare >= _LEAST_SPARE_STEPS)
        trust = np.maximum(1 - ratio(_LEAST_F_RATIO * curved.unexplained, gain * np.maximum(spare, 0), 1), 0)
        return np.asarray((hinges @ curved.slopes[:, lines:, None])[:, :, 0] * trust[:, None])

    def _hinges(self, signal: np.ndarray, knots: int) -> np.ndarray:
        """Return a hinge function at each of some quantiles of a number, less the straight line that best fits it."""
        has_value = ~np.isnan(self._panel.past)
        past = np.where(has_value, signal[:, : self._panel.end].astype(np.float64), np.nan)
        centre = mean_known(past)[:, None]
        deviation = np.sqrt(mean_known((past - centre) ** 2))[:, None]
        standard = ratio(signal - centre, deviation * (deviation > 1e-6))
        past = np.where(has_value, standard[:, : self._panel.end], np.nan)
        ranks = has_value.sum(axis=1, keepdims=True) * np.arange(1, knots + 1) // (knots + 1)
        hinges = np.maximum(standard[:, :, None] - np.take_along_axis(np.sort(past), ranks, axis=1)[:, None], 0)
        so_far = np.where(has_value[:, :, None], hinges[:, : self._panel.end], np.nan)
        slopes = mean_known(so_far * past[:, :, None])
        return np.asarray(hinges - mean_known(so_far)[:, None] - standard[:, :, None] * slopes[:, None])


def _least_squares(causes: np.ndarray, changes: np.ndarray, ridge: np.ndarray | float) -> _Fit:
    gram, moments = causes.transpose(0, 2, 1) @ causes, (causes * changes[:, :, None]).sum(axis=1)
    slopes = np.linalg.solve(gram + ridge * np.eye(causes.shape[2]), moments[:, :, None])[:, :, 0]
    return _Fit(gram, moments, slopes, np.maximum((changes**2).sum(axis=1) - (slopes * moments).sum(axis=1), 0))
