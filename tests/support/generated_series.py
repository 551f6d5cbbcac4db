"""Random tables of series whose true means are known, and what simple methods forecast for them.

A seed chooses a calendar, a kind of values, gaps and a level shift. The same seed always gives the same table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

_NETWORK_EVERY = 25
_VALUES_WITHOUT_NETWORK = 950


class Calendar(NamedTuple):
    times: Callable[[pd.Timestamp, int], pd.DatetimeIndex]
    sql_type: str
    season: int


def _every(frequency):
    return lambda start, count: pd.date_range(start, periods=count, freq=frequency)


def _twice_a_month(start, count):
    return pd.date_range(start, periods=count, freq=pd.offsets.SemiMonthBegin(day_of_month=15))


def _opening_hours(start, count):
    hours = pd.date_range(start, periods=8 * count, freq="h")
    return hours[(hours.hour >= 9) & (hours.hour < 15) & (hours.day_of_week < 5)][:count]


CALENDARS = {
    "days": Calendar(_every("D"), "date", 7),
    "working days": Calendar(_every("B"), "date", 5),
    "six days": Calendar(_every(pd.offsets.CustomBusinessDay(weekmask="1111110")), "date", 6),
    "three days": Calendar(_every(pd.offsets.CustomBusinessDay(weekmask="Mon Wed Fri")), "date", 3),
    "weeks": Calendar(_every("W-MON"), "date", 1),
    "twice a month": Calendar(_twice_a_month, "date", 2),
    "months": Calendar(_every("MS"), "date", 12),
    "month ends": Calendar(_every("ME"), "date", 12),
    "last working days": Calendar(_every("BME"), "date", 12),
    "quarters": Calendar(_every("QS"), "date", 4),
    "hours": Calendar(_every("h"), "timestamp", 24),
    "opening hours": Calendar(_opening_hours, "timestamp", 6),
    "quarter hours": Calendar(_every("15min"), "timestamp", 1),
}
KINDS = ("smooth", "noisy", "skewed", "signed", "counts", "sparse", "sales rows", "running total")


@dataclass
class Generated:
    """The arrays have a row for each series. They cover the past and then the horizon."""

    name: str
    calendar: Calendar
    times: pd.DatetimeIndex
    horizon: int
    values: np.ndarray
    """NaN is a missing row."""
    means: np.ndarray
    variances: np.ndarray
    omits_zeros: bool

    @property
    def past(self):
        return self.values[:, : -self.horizon]

    def create(self, db, table):
        """The table has the columns k, t and y."""
        series, steps = np.nonzero(~np.isnan(self.past) & ~((self.past == 0) & self.omits_zeros))
        db.run(
            f"""DROP TABLE IF EXISTS {table}; CREATE TABLE {table} AS SELECT * FROM
                unnest(%s::int[], %s::{self.calendar.sql_type}[], %s::float8[]) given (k, t, y)""",
            [series.tolist(), self.times[steps].astype(str).tolist(), self.past[series, steps].tolist()],
        )

    def error(self, forecasts):
        """Return the root of the expected squared error, averaged over the series in their own scales."""
        means, variances = self.means[:, -self.horizon :], self.variances[:, -self.horizon :]
        return np.mean(np.sqrt(((forecasts - means) ** 2 + variances).mean(axis=1) / variances.mean(axis=1)))

    def simple_forecasts(self):
        past, season, ahead = pd.DataFrame(self.past.T), self.calendar.season, np.arange(self.horizon)
        phases, last = (len(past) + ahead) % season, past.ffill().iloc[-1].to_numpy()[:, None]
        by_phase = past.groupby(past.index % season)
        forecasts = {
            "last value": last,
            "drift": last + past.diff().mean().to_numpy()[:, None] * (ahead + 1),
            "mean": past.mean().to_numpy()[:, None],
            "recent mean": past.iloc[-28:].mean().to_numpy()[:, None],
            "seasonal naive": by_phase.last().iloc[phases].to_numpy().T,
            "seasonal mean": by_phase.mean().iloc[phases].to_numpy().T,
        }
        return {name: np.broadcast_to(each, (len(last), self.horizon)) for name, each in forecasts.items()}


def generate(seed):
    random = np.random.default_rng([seed, 25])
    step, kind = [*CALENDARS][seed % len(CALENDARS)], KINDS[seed % len(KINDS)]
    calendar = CALENDARS[step]
    length, horizon = int(random.integers(8, 13)) * max(calendar.season, 9), int(random.integers(4, 19))
    count = 30 if seed % _NETWORK_EVERY == _NETWORK_EVERY - 1 else int(random.integers(3, 7))
    count = count if count == 30 else min(count, _VALUES_WITHOUT_NETWORK // length)
    start = pd.Timestamp("2001-01-01") + pd.Timedelta(days=int(random.integers(3000)))
    times, steps = calendar.times(start, length + horizon), np.arange(length + horizon)

    pattern = 1 + random.choice([0, 0.2, 0.5]) * random.uniform(-1, 1, (count, calendar.season))
    trend = 1 + random.choice([0, 0, -0.3, 0.6]) * steps / length
    means = pattern[:, steps % calendar.season] * trend
    # In noisy values a shift cannot be told from chance until it is some steps old.
    ages = [0, 0, 2, 4, 9, 40] if kind == "smooth" else [0, 0, 0, 40]
    if age := int(random.choice(ages)):
        means[:, length - age :] *= random.choice([0.5, 2.0], (count, 1))
    values, means, variances = _drawn(random, kind, means, length)

    gaps = "none" if kind == "sales rows" else random.choice(["none", "none", "scattered", "block"])
    is_missing = {
        "none": np.zeros(values.shape, bool),
        "scattered": random.random(values.shape) < 0.06,
        "block": np.broadcast_to(abs(steps - length // 2) < 6, values.shape),
    }[gaps] & (steps < length - 4)
    if kind == "sales rows":
        values[0, length - 1] = max(values[0, length - 1], 1)  # The table ends with a sale.
        values[:, 0] += ~values[:, :length].any(axis=1)
    name = f"{count} series of {length} {step}, {kind}, gaps: {gaps}, shift's age: {age}, horizon: {horizon}"
    values = np.where(is_missing, np.nan, values)
    data = Generated(name, calendar, times, horizon, values, means, variances, kind == "sales rows")
    return _with_closed_hours(data) if data.omits_zeros and step == "opening hours" else data


def _with_closed_hours(data):
    """Where a missing row is a zero, a closed hour is a step like any other, and its true value is 0."""
    hours = pd.date_range(data.times[0], data.times[-1], freq="h")
    arrays = np.zeros((3, len(data.values), len(hours)))
    arrays[:, :, hours.isin(data.times)] = data.values, data.means, data.variances
    horizon = int((hours > data.times[-data.horizon - 1]).sum())
    return Generated(data.name, data.calendar._replace(season=168), hours, horizon, *arrays, omits_zeros=True)


def _drawn(random, kind, shape, length):
    """Return values that follow a shape, with their means and variances."""
    if kind in ("counts", "sparse", "sales rows"):
        means = shape * random.uniform(*((2, 9) if kind == "counts" else (0.15, 0.8)), (len(shape), 1))
        return random.poisson(means).astype(float), means, means
    means = shape * 10 ** random.uniform(-1, 5, (len(shape), 1))
    spread = {"smooth": 0.02, "skewed": 0.8}.get(kind, 0.2)
    values, variances = means * random.gamma(spread**-2, spread**2, means.shape), (spread * means) ** 2
    if kind == "signed":
        return values - 0.7 * means[:, :1], means - 0.7 * means[:, :1], variances
    if kind == "running total":
        is_ahead = np.arange(means.shape[1]) >= length
        means = np.where(is_ahead, means, values).cumsum(axis=1)
        return values.cumsum(axis=1), means, (variances * is_ahead).cumsum(axis=1)
    return values, means, variances
