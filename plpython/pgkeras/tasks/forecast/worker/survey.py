"""The passes that measure a forecaster's series: first their times, and once the clock is known, their values."""

from __future__ import annotations

import itertools
from collections import defaultdict

import numpy as np

from pgkeras.protocol import Payload
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.passes import Measured
from pgkeras.tasks.forecast.spec.clock import INTEGER
from pgkeras.tasks.forecast.spec.forecast import MAX_SEASON, Forecast
from pgkeras.tasks.forecast.spec.messages import Likeness, ValueSurvey
from pgkeras.tasks.forecast.worker import closures, running_totals, unrecorded_zeros
from pgkeras.tasks.forecast.worker.adjustments import Adjusted
from pgkeras.tasks.forecast.worker.aligned import Aligned
from pgkeras.tasks.forecast.worker.effects import Estimates, Regression
from pgkeras.tasks.forecast.worker.event_search import month_events
from pgkeras.tasks.forecast.worker.events import Departures
from pgkeras.tasks.forecast.worker.panel import Panel, centred_mean, mean_known, ratio, shifted, trailing_mean
from pgkeras.tasks.forecast.worker.reading import Records, Rows
from pgkeras.tasks.forecast.worker.time_survey import SlotsPass, TimesPass

_SAMPLE_STEPS = 60_000
"""Seasons are sought in about this many steps of a shard."""
_CHANCE = {2: 0.2, 4: 0.025}
"""Detrending by a moving average gives white noise this autocorrelation, by period."""
_SHORTEST_SMOOTH = 30
_LEAST_YEARS, _FORGIVEN_GROWTH = 1.9, 0.75
_SEARCHED = (*range(2, 62), 96, 144, 168, 288, 336, 365)
_LONGER = {5: 261, 7: 365, 24: 168, 48: 336, 96: 672, 144: 1008, 288: 2016}
"""When the times are integers, this maps a season to the longer one that may come with it."""


def survey_pass(forecast: Forecast) -> TimesPass | SlotsPass | ValuesPass:
    """Return the next pass that measures the series: of their times, then their open slots, then their values."""
    if forecast.clock is None:
        return TimesPass(forecast)
    return SlotsPass(forecast) if forecast.latest is None else ValuesPass(forecast)


class ValuesPass:
    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        self._steps = self._gaps = self._longest = self._sampled = self._outliers = self._doubtful_breaks = 0
        self._most_doubtful = 0.0, ""
        self._yearly_misfits: list[float] = []
        self._outlier_series = ""
        self._likenesses: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros(2))
        self._moments = np.zeros((forecast.signals, 4))
        self._event_moments = np.zeros((len(forecast.events or []), 4))
        self._departures: list[Departures] = []
        self._changes, self._state_tallies = np.zeros(2, np.int64), np.zeros((1, 6))

    def feed(self, buffer: Payload, name: str | None) -> None:
        forecast = self._forecast
        aligned = Aligned(Rows(forecast, Records(forecast, buffer)))
        if forecast.holidays:
            aligned.times_ahead()  # This refuses times whose holidays are unknown, as every forecast would.
        lengths = aligned.lengths
        self._longest = max(self._longest, int(lengths.max()))
        for panel in aligned.panels(np.zeros_like(lengths), lengths > 0):
            known = int((~np.isnan(panel.past)).sum())
            self._steps, self._gaps = self._steps + known, self._gaps + int(lengths[panel.members].sum()) - known
            if known < lengths[panel.members].sum():
                self._weigh_gaps(panel, aligned.rows)
            self._outliers += int(panel.is_outlier.sum())
            for series in panel.members[panel.is_outlier.any(axis=1)][:1]:
                self._outlier_series = aligned.rows.named(int(aligned.rows.starts[series]))
            self._changes += np.sum(running_totals.changes(panel.past), axis=1)
            if forecast.known:
                self._state_tallies = self._state_tallies + closures.tallies(forecast, panel).sum(axis=1).T
            if forecast.known and forecast.seasons is not None:
                self._moments += _moments(Regression(forecast, Adjusted(forecast, panel).panel).by_series)
            if forecast.events:
                self._event_moments += _moments(Adjusted(forecast, panel).departures.estimates(len(forecast.events)))
        if forecast.seasons is None or forecast.events is None:
            sample = (lengths > 3) & (self._sampled + np.cumsum(lengths) - lengths < _SAMPLE_STEPS)
            self._sampled += int(lengths[sample].sum())
            for panel in aligned.panels(np.zeros_like(lengths), sample):
                adjusted = Adjusted(forecast, panel)
                if forecast.seasons is None:
                    self._compare_cycles(adjusted.panel.past[:, -panel.lengths.max() :])
                if forecast.events is None and forecast.clock and forecast.clock.can_close:
                    self._departures.append(
                        Departures(forecast, forecast.holiday_events, adjusted.panel, adjusted.plain())
                    )

    def finish(self) -> Measured:
        likenesses = [Likeness(*periods, *sums.tolist()) for periods, sums in self._likenesses.items()]
        moments, outliers = self._moments.tolist(), (self._outliers, self._outlier_series)
        report = ValueSurvey(self._steps, self._gaps, self._longest, likenesses, moments, *outliers)
        report.month_events = month_events(self._departures, self._forecast.holidays)
        report.event_moments = self._event_moments.tolist()
        report.doubtful_breaks, report.yearly_misfits = self._doubtful_breaks, self._yearly_misfits
        report.doubtful_share, report.doubtful_series = self._most_doubtful
        (report.rises, report.falls), report.state_tallies = self._changes.tolist(), self._state_tallies.tolist()
        return Measured([codec.to_header(report)])

    def _weigh_gaps(self, panel: Panel, rows: Rows) -> None:
        assert self._forecast.clock is not None
        breaks, missing = unrecorded_zeros.doubts(panel, self._forecast.clock.calendar_seasons)
        self._doubtful_breaks += int(breaks.sum())
        for series in panel.members[(missing == missing.max()) & (missing > 0)]:
            self._most_doubtful = max(self._most_doubtful, (float(missing.max()), rows.named(int(rows.starts[series]))))

    def _compare_cycles(self, values: np.ndarray) -> None:
        assert self._forecast.clock is not None
        clock = self._forecast.clock
        calendar = [period for period in clock.calendar_seasons if period <= MAX_SEASON]
        nested = _LONGER.items() if clock.unit == INTEGER else itertools.pairwise(calendar)
        for period, within in [*((each, 1) for each in sorted({*_SEARCHED, *calendar})), *((b, a) for a, b in nested)]:
            if 2 * period + within < values.shape[1]:
                self._likenesses[period, within] += _likeness(values, period, within)
        if (year := self._forecast.year) >= _SHORTEST_SMOOTH:
            self._yearly_misfits += _yearly_misfits(values, year, max(clock.week_steps, 1)).tolist()


def _moments(estimates: Estimates) -> np.ndarray:
    slopes, precisions = estimates
    sums = [precisions > 0, *(precisions * slopes**power for power in range(3))]
    return np.stack([each.sum(axis=0) for each in sums], axis=1)


def _likeness(values: np.ndarray, period: int, within: int) -> np.ndarray:
    """Return the sums of Likeness. A mean over the shorter season removes that season."""
    smooth = centred_mean(values, within) if within > 1 else values
    departures = smooth - centred_mean(values, period)
    departures -= mean_known(departures)[:, None]
    spread = mean_known(np.abs(departures))[:, None]
    departures = np.clip(ratio(departures, spread * (spread > 1e-12), np.nan), -4, 4)

    def correlation(lag: int) -> np.ndarray:
        return ratio(mean_known(departures[:, lag:] * departures[:, :-lag]), mean_known(departures**2))

    # Smooth departures are alike by chance more often, as if there were fewer of them.
    neighbours = np.clip(correlation(1), 0, max(0, 1 - 16 / period)) ** 2
    pairs = (~np.isnan(departures[:, period:] + departures[:, :-period])).sum(axis=1)
    independent = pairs * (1 - neighbours) / (1 + neighbours)
    likeness = correlation(period) - _CHANCE.get(period, 0)
    if period >= _SHORTEST_SMOOTH:  # A slow wave is more like itself after a part of the period, and a cycle is not.
        likeness[(likeness > 0) & (np.minimum(correlation(period // 4), correlation(period // 2)) > likeness)] = 0
    return np.array([(likeness * independent).sum(), independent.sum()])


def _yearly_misfits(values: np.ndarray, year: int, week: int) -> np.ndarray:
    """Divide the variance of the changes over a year by that of the changes over half a year.

    A wave makes this small. It needs only two years, whereas `_likeness` loses one of them to its moving average.
    """
    values = values[(~np.isnan(values)).sum(axis=1) >= _LEAST_YEARS * year]
    weekly = trailing_mean(values, week)
    whole, half = (weekly - shifted(weekly, lag) for lag in (year, year // 2))
    # Growth is forgiven only in part, since one level shift between two years would look just like it.
    misfit = mean_known(whole**2) - _FORGIVEN_GROWTH * mean_known(whole) ** 2
    return ratio(misfit, mean_known(half**2) - mean_known(half) ** 2 - 1e-12, 1)
