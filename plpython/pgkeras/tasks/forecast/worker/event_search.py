"""Finding the days of the month on which some series stand out, such as the 1st or the last working day."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from pgkeras.tasks.forecast.spec.events import MAX_SHIFT, Event, Holidays
from pgkeras.tasks.forecast.spec.month_days import FOLLOWING, LAST_DAY, PRECEDING, USUAL_DAYS_FIRST, MonthDays
from pgkeras.tasks.forecast.worker.events import LEAST_VARIANCE, NO_EVENT, Departures, dates_of, months_around
from pgkeras.tasks.forecast.worker.panel import mean_known, or_zero, ratio

_LATEST_DATES = 1500
_MOST_EVENTS = 14
_LEAST_TIMES = 3
_LEAST_SCORE = 0.01
_FALSE_ALARMS = 0.01
"""This is the chance that noise alone gives a table an event."""


def month_events(samples: Sequence[Departures], holidays: Holidays | None) -> list[Event]:
    """Choose events one at a time, by how much they explain of the series in which they are significant."""
    known = [each.dates[~np.isnan(each.scores)] for each in samples]
    dates = np.unique(np.concatenate([np.empty(0, np.int64), *known]))[-_LATEST_DATES:]
    if not len(dates):
        return []
    scores = np.vstack([_by_date(each, dates) for each in samples])
    # The mean of the series shows an effect that is too weak to show in any one of them.
    standard = ratio(scores, np.sqrt(mean_known(scores**2))[:, None])
    pooled = np.where(np.isnan(scores).all(axis=0), np.nan, mean_known(standard, axis=0))
    tests = [len(scores)] * len(scores) + [1]
    scores = np.vstack([scores, pooled * np.sqrt(mean_known(scores**2).mean())])

    candidates, months = _candidates(holidays), months_around(dates)
    falls = np.stack([np.isin(dates, dates_of(each, holidays, months)) for each in candidates], axis=1).astype(float)
    limits = np.array([-NormalDist().inv_cdf(_FALSE_ALARMS / 4 / len(candidates) / count) for count in tests])
    found: list[Event] = []
    while len(found) < _MOST_EVENTS:
        scores -= mean_known(scores)[:, None]
        times, sums, squares = (each @ falls for each in (~np.isnan(scores), or_zero(scores), or_zero(scores) ** 2))
        means = ratio(sums, times)
        explained = sums * means
        rest = (or_zero(scores) ** 2).sum(axis=1, keepdims=True) - squares
        others = (~np.isnan(scores)).sum(axis=1, keepdims=True) - times
        # One outlier is not a recurring effect, so the dates of an event must also agree among themselves.
        variance = np.maximum(ratio(rest, others - 1, np.inf), ratio(squares - explained, times - 1))
        is_significant = explained > limits[:, None] ** 2 * np.maximum(variance, LEAST_VARIANCE)
        gains = (explained * (is_significant & (times >= _LEAST_TIMES) & (np.abs(means) > _LEAST_SCORE))).sum(axis=0)
        if not gains.any():
            break
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))
        found.append(candidates[best])
        scores[:, falls[:, best] > 0] = np.nan
    return found


def _by_date(departures: Departures, dates: np.ndarray) -> np.ndarray:
    """Return the scores of the dates that are not holidays, with a column for each of `dates`."""
    rows, columns = np.nonzero(~np.isnan(departures.scores) & (departures.events == NO_EVENT))
    sample_dates = departures.dates[rows, columns]
    scores, is_late = np.full((len(departures.scores), len(dates)), np.nan), sample_dates >= dates[0]
    scores[rows[is_late], np.searchsorted(dates, sample_dates[is_late])] = departures.scores[rows, columns][is_late]
    return scores


def _candidates(holidays: Holidays | None) -> list[Event]:
    """List the possible events, the simplest first, so that the simpler of two equally good events is chosen."""
    events = [Event(month_day=MonthDays([day])) for day in USUAL_DAYS_FIRST]
    events += [Event(month_day=MonthDays([LAST_DAY]), shift=-days) for days in range(1, MAX_SHIFT + 1)]
    for days_off in [[], holidays.all_dates] if holidays else [[]]:
        for roll in PRECEDING, FOLLOWING:
            events += [Event(month_day=MonthDays([day], roll, [*range(5)], days_off)) for day in USUAL_DAYS_FIRST]
    return events
