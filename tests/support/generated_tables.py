"""Seeded tables whose truth is known. They vary in size, rarity, noise, skew, grouping, trend and spelling."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

CLEAN_COLUMNS = "customer_id integer, amount float8, x1 float8, x2 float8, x3 float8, region text, day date"
UNTIDY_COLUMNS = "customer_id integer, amount text, x1 text, x2 float8, x3 float8, region text, day text"

_REGIONS = [
    "north",
    "south",
    "east",
    "west",
    "centre",
    "coast",
    "hills",
    "lakes",
    "plains",
    "islands",
    "harbour",
    "forest",
    "valley",
    "desert",
]
_FIRST_DAY, _DAYS = date(2023, 1, 1), 700
_LEAST_POSITIVES = 25
_MISSING_SHARE = 0.05
_AMOUNTS: dict[str, Callable[[float], str]] = {
    "plain": lambda value: f"{value:.2f}",
    "currency": lambda value: f"${value:,.2f}",
    "decimal comma": lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")),
    "unit": lambda value: f"{value:.2f} kg",
}


class Rows(NamedTuple):
    customers: np.ndarray
    numbers: np.ndarray
    """The columns are `amount`, `x1`, `x2` and `x3`. Only `x1` has missing values, and `x3` is useless."""
    regions: np.ndarray
    days: np.ndarray
    means: np.ndarray
    """These are the target's true expected values."""
    targets: np.ndarray


@dataclass(frozen=True)
class GeneratedTable:
    seed: int
    rows: int
    target: str
    """This is "event", "quantity", or "cost", which is skewed and never negative."""
    event_rate: float
    noise: float
    """This is the ratio of the noise's standard deviation to the signal's."""
    skew: float
    """This is the standard deviation of the logarithm of `amount`."""
    curvature: float
    trend: float
    regions: int
    grouping: str
    """With "customers", an id fixes the target and most features. With "duplicates", whole rows repeat."""
    group_size: int
    amount_spelling: str
    date_format: str
    missing_marker: str

    @classmethod
    def from_seed(cls, seed: int) -> GeneratedTable:
        random = np.random.default_rng(seed)

        def one_of(*choices: Any) -> Any:
            return choices[random.integers(len(choices))]

        def log_uniform(low: float, high: float) -> float:
            return round(float(np.exp(random.uniform(np.log(low), np.log(high)))), 3)

        grouping = one_of("none", "none", "customers", "duplicates")
        group_size = {"none": 1, "customers": 5, "duplicates": 2}[grouping]
        groups = round(log_uniform(200, (6000 if random.random() < 0.05 else 1200) / group_size))
        return cls(
            seed,
            rows=groups * group_size,
            target=one_of("event", "quantity", "cost"),
            event_rate=log_uniform(_LEAST_POSITIVES / groups, 0.5),
            noise=log_uniform(0.1, 3),
            skew=one_of(0.2, 0.7, 1.5),
            curvature=one_of(0, 0.5, 1.5),
            trend=one_of(0, 0, 0.5, 1.5),
            regions=one_of(3, 6, len(_REGIONS)),
            grouping=grouping,
            group_size=group_size,
            amount_spelling=one_of(*_AMOUNTS),
            date_format=one_of("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"),
            missing_marker=one_of("NA", "", "NaN"),
        )

    @property
    def groups(self) -> int:
        return self.rows // self.group_size

    def training_rows(self) -> Rows:
        drawn = self._drawn(self.groups, stream=1)
        rows = Rows(*(np.repeat(column, self.group_size, axis=0) for column in drawn))
        if self.grouping == "customers":
            rows.numbers[:, 3] = np.random.default_rng([self.seed, 3]).normal(size=self.rows).round(3)
        return rows

    def fresh_rows(self, count: int) -> Rows:
        """Return rows of new customers, from the same population."""
        rows = self._drawn(count, stream=2)
        return rows._replace(customers=rows.customers + self.groups)

    def clean(self, rows: Rows) -> Iterator[list[Any]]:
        """Yield the values of CLEAN_COLUMNS, and then the target."""
        for customer, numbers, region, day, _, target in zip(*(column.tolist() for column in rows), strict=True):
            values = [None if np.isnan(number) else number for number in numbers]
            customer_id = customer if self.grouping == "customers" else None
            yield [customer_id, *values, _REGIONS[region], _FIRST_DAY + timedelta(day), target]

    def untidy(self, rows: Rows) -> Iterator[list[Any]]:
        """Yield the same values as a spreadsheet might spell them, for UNTIDY_COLUMNS."""
        random = np.random.default_rng([self.seed, 4])
        for customer, amount, x1, x2, x3, region, day, target in self.clean(rows):
            spellings = [region.title(), region.upper(), f"{region} ", *[region] * 7]
            amount = _AMOUNTS[self.amount_spelling](amount)
            x1 = self.missing_marker if x1 is None else str(x1)
            region = spellings[random.integers(len(spellings))]
            yield [customer, amount, x1, x2, x3, region, day.strftime(self.date_format), target]

    def _drawn(self, count: int, stream: int) -> Rows:
        random = np.random.default_rng([self.seed, stream])
        causes = random.normal(size=(count, 4))
        regions, days = random.integers(self.regions, size=count), random.integers(_DAYS, size=count)
        signal = self._signal(causes, regions, days)
        numbers = np.column_stack([(900 * np.exp(self.skew * causes[:, 0])).round(2), causes[:, 1:].round(3)])
        numbers[random.random(count) < _MISSING_SHARE, 1] = np.nan
        if self.target == "event":
            means = self._probabilities(signal)
            targets = random.random(count) < means
        elif self.target == "quantity":
            means = 50 + 10 * signal
            targets = (means + 10 * self.noise * random.normal(size=count)).round(2)
        else:
            means, variation = 300 * np.logaddexp(0, 1.5 * signal), self.noise / 2
            targets = (means * random.gamma(variation**-2, variation**2, count)).round(2)
        return Rows(np.arange(1, count + 1), numbers, regions, days, means, targets)

    def _signal(self, causes: np.ndarray, regions: np.ndarray, days: np.ndarray) -> np.ndarray:
        """Return a sum of effects that has a variance of about 1."""
        random = np.random.default_rng([self.seed, 0])
        slopes, levels = random.normal(size=3), random.normal(0, 0.7, self.regions)
        linear = causes[:, :3] @ slopes + levels[regions] - levels.mean()
        curved = np.tanh(2 * causes[:, 0]) * causes[:, 2] + np.cos(2 * causes[:, 1])
        trend = (days / _DAYS - 0.5) * np.sqrt(12)
        variance = slopes @ slopes + levels.var() + self.curvature**2 + self.trend**2
        return np.asarray((linear + self.curvature * curved + self.trend * trend) / np.sqrt(variance))

    def _probabilities(self, signal: np.ndarray) -> np.ndarray:
        """Return a logistic function of the signal, whose mean is about `event_rate`."""
        slope = min(4, 1.5 / self.noise)
        log_odds = np.log(self.event_rate / (1 - self.event_rate)) * np.sqrt(1 + np.pi * slope**2 / 8)
        return np.asarray(1 / (1 + np.exp(-log_odds - slope * signal)))
