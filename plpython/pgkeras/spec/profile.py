"""A model's profile: the statistics of its training rows that it stores for drift, explanations and intervals."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to load a stored model, and lacks `X | None`.
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Optional

UNSEEN, MISSING = -2, -1
"""These are the last two bins of every histogram."""
_MOST_ERRORS = 999


@dataclass
class Histogram:
    """The counts of a feature's values in bins. worker/profile/histograms.py says which bin a value falls in."""

    cuts: list[float]
    counts: list[float]
    by_value: bool = False
    """This says whether each of the feature's categories or ids has its own bin. There are then no cuts."""


@dataclass
class ColumnProfile:
    histograms: list[Histogram]
    """A column has several if its value is many numbers, as an array is, or is both a number and an id."""

    def is_sound(self) -> bool:
        """Check the fields, since a stored model is untrusted."""
        return bool(self.histograms) and all(
            len(each.counts) >= 3 and min(each.counts) >= 0 and 1 <= sum(each.counts) < 1e18 for each in self.histograms
        )


@dataclass
class Noise:
    """How a regression's errors grow and shrink from row to row.

    The logarithm of their size is the sum of the `rises` of those steps whose input is above its threshold. A position
    is one in the network's inputs, joined, or -1 for its output.
    """

    positions: list[int] = field(default_factory=list)
    thresholds: list[float] = field(default_factory=list)
    rises: list[float] = field(default_factory=list)


@dataclass
class Intervals:
    noise: Noise
    errors: list[float]
    """These are the validation rows' errors, each divided by its noise, in rising order.

    Many are thinned to quantiles.
    """
    never_negative: bool
    group_errors: list[float] = field(default_factory=list)
    """These serve the groups of group_by that have their own weights. Each is relative to its group's `error`."""


def thinned_errors(errors: Sequence[float]) -> list[float]:
    """Round rising errors for storing, and thin many to quantiles."""
    if len(errors) > _MOST_ERRORS:
        ranks = (math.ceil(step * (len(errors) + 1) / (_MOST_ERRORS + 1)) for step in range(1, _MOST_ERRORS + 1))
        errors = [errors[rank - 1] for rank in ranks]
    return [float(f"{error:.4g}") for error in errors]


@dataclass
class Trend:
    """How fast a regression's target changes at each end of a feature's training range, in the units of both."""

    feature: int
    low: float
    high: float
    slope_below: float
    slope_above: float

    def change_at(self, value: float) -> float:
        """Return how far the target would move if it kept changing so, from the range's end to this value."""
        below, above = self.low - value, value - self.high
        return abs(below * self.slope_below if below > 0 else above * self.slope_above if above > 0 else 0.0)


@dataclass
class Profile:
    rows: int
    """This is the number of training rows in the sample that the profile describes."""
    columns: list[ColumnProfile]
    references: str
    """These are the synthetic rows that explanations start from.

    They are the network's inputs, as little-endian float32 in base64.
    """
    intervals: Optional[Intervals] = None
    """Only a regression on one number that had validation rows has intervals."""
    reference_weights: list[float] = field(default_factory=list)
    """This is the share of the training rows that each reference stands for. Without these, the shares are equal."""
    trends: list[Trend] = field(default_factory=list)
    """These widen the intervals of rows that lie outside the training range."""

    @property
    def memory_bytes(self) -> int:
        """Estimate the profile's memory."""
        numbers = sum(len(each.cuts) + len(each.counts) for column in self.columns for each in column.histograms)
        return len(self.references) + 40 * (numbers + (len(self.intervals.errors) if self.intervals else 0))
