"""The passes that measure a forecaster's series: first their times, and once the clock is known, their values."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict

import numpy as np

from pgkeras.protocol import Payload
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.passes import Measured
from pgkeras.tasks.forecast.spec.clock import DAY, INTEGER, SECOND, YEAR
from pgkeras.tasks.forecast.spec.forecast import MAX_SEASON, Forecast
from pgkeras.tasks.forecast.spec.messages import Gaps, Likeness, TimeSurvey, ValueSurvey
from pgkeras.tasks.forecast.worker import grid
from pgkeras.tasks.forecast.worker.aligned import Aligned
from pgkeras.tasks.forecast.worker.effects import Regression
from pgkeras.tasks.forecast.worker.panel import Panel, centred_mean, mean_known, or_zero, ratio
from pgkeras.tasks.forecast.worker.reading import Records, Rows

_COMMONEST_GAPS = 100
_LEVELS = 101
_SMALL_COUNT = 10
_LONGEST_GAP_PATTERN = 14
_MONTH_SLACK = 5 * DAY
_SAMPLE_STEPS = 60_000
"""Of a shard, in which seasons are looked for."""
_CHANCE = {2: 0.2, 4: 0.025}
"""The likeness that the moving average gives to white noise."""
_SEARCHED = (*range(2, 62), 96, 144, 168, 288, 336, 365)
_LONGER = {5: 261, 7: 365, 24: 168, 48: 336, 96: 672, 144: 1008, 288: 2016}
"""What may come with a season, when the times are integers."""


def survey_pass(forecast: Forecast) -> TimesPass | ValuesPass:
    return TimesPass(forecast) if forecast.clock is None else ValuesPass(forecast)


class TimesPass:
    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        self._reports: list[TimeSurvey] = []

    def feed(self, buffer: Payload, name: str | None) -> None:
        rows = Rows(self._forecast, Records(self._forecast, buffer))
        known = ~np.isnan(rows.values)
        counts = np.bincount(rows.owners, known)
        means = np.bincount(rows.owners, or_zero(rows.values) / np.maximum(counts, 1)[rows.owners])[counts > 0]
        readings = [rows.walls, rows.times] if self._forecast.time_type == "timestamptz" else [rows.times]
        gaps = [_gaps(times, rows.follows, self._forecast.time_type) for times in readings]
        negatives = int((rows.values < 0).sum())
        latest, levels = [int(rows.times[known].max())] if known.any() else [], means[:_LEVELS].tolist()
        whole = rows.values[(rows.values == np.round(rows.values)) & (rows.values != 0)]
        tallies = len(whole), int((whole <= _SMALL_COUNT).sum())
        self._reports.append(TimeSurvey(len(rows), int(known.sum()), negatives, latest, levels, gaps, *tallies))

    def finish(self) -> Measured:
        """A report for each buffer."""
        return Measured([codec.to_header(report) for report in self._reports])


class ValuesPass:
    def __init__(self, forecast: Forecast) -> None:
        self._forecast = forecast
        self._steps = self._gaps = self._longest = self._sampled = self._outliers = self._irregular_gaps = 0
        self._outlier_series = ""
        self._likenesses: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros(2))
        self._moments = np.zeros((forecast.signals, 4))

    def feed(self, buffer: Payload, name: str | None) -> None:
        forecast = self._forecast
        aligned = Aligned(Rows(forecast, Records(forecast, buffer)))
        lengths = aligned.lengths
        self._longest = max(self._longest, int(lengths.max()))
        for panel in aligned.panels(np.zeros_like(lengths), lengths > 0):
            known = int((~np.isnan(panel.past)).sum())
            self._steps, self._gaps = self._steps + known, self._gaps + int(lengths[panel.members].sum()) - known
            if known < lengths[panel.members].sum():
                self._irregular_gaps += _irregular_gaps(panel)
            self._outliers += int(panel.is_outlier.sum())
            for series in panel.members[panel.is_outlier.any(axis=1)][:1]:
                self._outlier_series = aligned.rows.named(aligned.rows.starts[series])
            if forecast.known and forecast.seasons is not None:
                slopes, precisions = Regression(panel, forecast.season).own
                sums = [precisions > 0, *(precisions * slopes**power for power in range(3))]
                self._moments += np.stack([each.sum(axis=0) for each in sums], axis=1)
        if forecast.seasons is None:
            sample = (lengths > 3) & (self._sampled + np.cumsum(lengths) - lengths < _SAMPLE_STEPS)
            self._sampled += int(lengths[sample].sum())
            for panel in aligned.panels(np.zeros_like(lengths), sample):
                self._compare_cycles(panel.past[:, -panel.lengths.max() :])

    def finish(self) -> Measured:
        likenesses = [Likeness(*periods, *sums.tolist()) for periods, sums in self._likenesses.items()]
        moments, outliers = self._moments.tolist(), (self._outliers, self._outlier_series)
        report = ValueSurvey(self._steps, self._gaps, self._longest, likenesses, moments, *outliers)
        report.irregular_gaps = self._irregular_gaps
        return Measured([codec.to_header(report)])

    def _compare_cycles(self, values: np.ndarray) -> None:
        assert self._forecast.clock is not None
        clock = self._forecast.clock
        calendar = [period for period in clock.calendar_seasons if period <= MAX_SEASON]
        nested = _LONGER.items() if clock.unit == INTEGER else itertools.pairwise(calendar)
        for period, within in [*((each, 1) for each in sorted({*_SEARCHED, *calendar})), *((b, a) for a, b in nested)]:
            if 2 * period + within < values.shape[1]:
                self._likenesses[period, within] += _likeness(values, period, within)


def _likeness(values: np.ndarray, period: int, within: int) -> np.ndarray:
    """The sums of Likeness. A mean over the shorter season removes that season."""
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
    return np.array([((correlation(period) - _CHANCE.get(period, 0)) * independent).sum(), independent.sum()])


def _irregular_gaps(panel: Panel) -> int:
    """Count the steps that differ from one cycle earlier in having a value, for each series' best cycle."""
    has_value = ~np.isnan(panel.past)
    has_begun = np.logical_or.accumulate(has_value, axis=1)
    breaks = [
        ((has_value[:, cycle:] != has_value[:, :-cycle]) & has_begun[:, :-cycle]).sum(axis=1)
        for cycle in range(1, _LONGEST_GAP_PATTERN + 1)
    ]
    return int(np.min(breaks, axis=0).sum())


def _gaps(times: np.ndarray, follows: np.ndarray, time_type: str) -> Gaps:
    later, earlier = times[follows], times[follows - 1]
    gaps = later - earlier
    divisor = math.gcd(*np.unique(gaps).tolist())
    if time_type == "integer":
        return Gaps(_commonest(gaps), len(gaps), divisor, {}, 0, [0] * 7, 0)

    far = gaps >= 24 * DAY
    later, earlier, is_zoned = later[far], earlier[far], time_type == "timestamptz"
    months = grid.months(later, is_zoned) - grid.months(earlier, is_zoned)
    is_monthly = (months > 0) & (np.abs(gaps[far] - months * (YEAR // 12)) <= _MONTH_SLACK)
    same_day = (
        (grid.days_of_month(later) == grid.days_of_month(earlier))
        | grid.is_month_end(later)
        | grid.is_month_end(earlier)
    )
    same_day &= is_monthly & (gaps[far] % DAY == 0)
    rounded = np.where(gaps > 10 * SECOND, (gaps + SECOND // 2) // SECOND * SECOND, gaps)
    return Gaps(
        counts=_commonest(rounded[rounded > 0]),
        total=len(gaps),
        divisor=divisor,
        months=_commonest(months[is_monthly]),
        same_day=int(same_day.sum()),
        weekdays=np.bincount(grid.weekdays(times), minlength=7).tolist(),
        midnights=int((times % DAY == 0).sum()),
    )


def _commonest(numbers: np.ndarray) -> dict[str, int]:
    values, counts = np.unique_counts(numbers)
    return dict(
        Counter(dict(zip(map(str, values.tolist()), counts.tolist(), strict=True))).most_common(_COMMONEST_GAPS)
    )
