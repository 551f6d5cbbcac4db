"""A forecaster's encoding: a target that says how rows become series, and a feature for each input of the network."""

# ruff: noqa: FA100 - Python 3.9 evaluates these annotations to load a stored model, and lacks `X | None`.
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Optional

from pgkeras.columns.spec import Feature, Target
from pgkeras.errors import WRONG_OBJECT_TYPE, PgKerasError
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.values import Values
from pgkeras.sources.readings.spec import Reading
from pgkeras.tasks.forecast.spec.clock import DAY, INTEGER, TIME, Clock
from pgkeras.tasks.forecast.spec.events import MAX_EVENTS, Event, Holidays

FORECASTING = "forecasting"
QUANTILES = (0.1, 0.5, 0.9)
MEMBERS = 3
METHODS = ("network", "smoothing", "seasonal naive")
COVERAGES = (0.0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
"""Intervals are calibrated at these coverages."""

METHOD_VERSION = 2
MAX_HORIZON = 1000
MAX_SEASON = 10_080
MAX_SEASONS = 2
MAX_SIGNALS = 64
MAX_UNITS = 1024
MAX_FOLDS = 8
BASE_CHANNELS = 8
BASE_FACTS = 6
PHASE_FACTS = 4

_SHORTEST_WINDOW, _LONGEST_WINDOW = 12, 336
_HOLIDAY_MEMORY, _MONTH_EVENT_MEMORY = (60, 45_000), (22, 8000)
"""Each pair has the weeks of history to read, and the most steps that those may have."""
_TIME_TYPES = ("integer", "date", "timestamp", "timestamptz")


@dataclass
class Known:
    """A column whose future values are known. The network gets a *signal* for a number, and one for each category."""

    name: str
    categories: Optional[list[str]] = None
    logarithm: bool = False
    """If this is set, the signal is the logarithm of an always positive number.

    A price then counts by its relative changes.
    """
    centre: float = 0
    scale: float = 1
    boolean: bool = False
    normalised: bool = False
    """This says whether texts are compared by the normal form of their spelling."""
    usual: Optional[list[str]] = None
    """These are the other texts that training saw, which have no effect.

    If it is None, any text counts as one of those.
    """

    @property
    def signals(self) -> int:
        return 1 if self.categories is None else len(self.categories)


@dataclass
class Effect:
    """What a signal adds to a series, as a share of its level: the mean over the series, and their spread."""

    mean: float
    spread: float


UNKNOWN_EFFECT = Effect(0, 0.5)


@dataclass
class Forecast(Target):
    KIND: ClassVar[str] = "forecast"
    TASK: ClassVar[str] = FORECASTING
    DEFAULT_METRICS: ClassVar[tuple[str, ...]] = ()

    time_column: str
    time_type: str
    series: list[str]
    horizon: int
    known: list[Known] = field(default_factory=list)
    zero_fill: bool = False
    shared_end: bool = False
    """This says whether every series is filled with zeros up to the source's last value, and continues from there."""
    omits_closed: bool = False
    """This says whether a series gets no forecast for a time at which it is always closed.

    Other series may be open at that time.
    """
    readings: list[Reading] = field(default_factory=list)
    """These say how the time, the target or a feature is written, if its column holds text or money."""
    holidays: Optional[Holidays] = None
    events: Optional[list[Event]] = field(default_factory=list)
    """These are the holidays and the days of the month that have an effect.

    It is None while the survey looks for them.
    """
    clock: Optional[Clock] = None
    """The clock is None until the times have been surveyed."""
    seasons: Optional[list[int]] = None
    """The seasons are in steps, the shortest first. They are None until the values have been surveyed."""
    effects: list[Effect] = field(default_factory=list)
    """There is one effect for each signal."""
    never_negative: bool = False
    typical: float = 0
    """This is the level of a series that has no value yet."""
    latest: Optional[int] = None
    """This is the last time at which the fit saw a value."""
    units: int = 0
    folds: int = 1
    """Validation held out this many horizons of a series that was long enough."""
    blend: list[float] = field(default_factory=lambda: [1.0, 0.0, 0.0])
    """This is the share of each of METHODS."""
    stretches: list[list[float]] = field(default_factory=list)
    """These factors widen a raw interval to each of COVERAGES.

    One row is for intervals clear of zero, and one for the rest.
    """
    method_version: int = 1
    """Version 1 gives only the median, adjusts no series, and has only linear effects."""
    never_falls: bool = False
    """This is true if all the training series were running totals."""
    closures: list[int] = field(default_factory=list)
    """These number the states of the signals in which the training series were zero (worker/closures.py)."""

    @property
    def columns(self) -> list[str]:
        return [*self.series, self.time_column, self.name, *(column.name for column in self.known)]

    @property
    def is_legacy(self) -> bool:
        return self.method_version < METHOD_VERSION

    @property
    def year(self) -> int:
        """Return the number of steps between yearly peaks, which is 0 if the forecaster looks for none."""
        clock = self.clock
        if self.is_legacy or clock is None or (clock.unit == TIME and clock.size < DAY):
            return 0
        return max(clock.calendar_seasons, default=0)

    @property
    def steps(self) -> int:
        """Return the steps that the network gives: the horizon, and the hour that a change to summer time may skip."""
        return self.horizon + (self.clock.hour_steps if self.clock else 0)

    @property
    def season(self) -> int:
        """Return the season of the seasonal naive forecast."""
        return self.seasons[0] if self.seasons else 1

    @property
    def window(self) -> int:
        return min(max(3 * self.horizon, 3 * self.season, _SHORTEST_WINDOW), _LONGEST_WINDOW)

    @property
    def memory(self) -> int:
        """Return the most steps of a series that are read."""
        seasons = self.seasons
        if seasons is None:  # The survey must see several cycles of each season that it tests.
            seasons = [each for each in self.clock.calendar_seasons if each <= MAX_SEASON] if self.clock else []
        # A holiday must be seen a year earlier, and a day of the month several times.
        weeks, most = _HOLIDAY_MEMORY if self.holidays else _MONTH_EVENT_MEMORY
        for_events = weeks * self.clock.week_steps if self.clock and self.events != [] else 0
        return max(2048, 12 * self.horizon, 5 * max(seasons, default=1), for_events if for_events <= most else 0)

    @property
    def holiday_events(self) -> list[Event]:
        """Return the events of the holidays, and of the days next to them if the steps are short enough."""
        if not (self.holidays and self.clock and self.clock.week_steps):
            return []
        shifts = (0, -1, 1) if self.clock.can_close else (0,)
        return [Event(name, shift=shift) for shift in shifts for name in sorted(self.holidays.dates)][:MAX_EVENTS]

    @property
    def signals(self) -> int:
        return sum(column.signals for column in self.known)

    @property
    def input_shapes(self) -> dict[str, list[int]]:
        effect_channels = self.signals + 2 if self.known else 0
        return {
            "values": [self.window],
            "adjusted": [self.window],
            "facts": [BASE_FACTS + PHASE_FACTS * len(self.seasons or [])],
            "ahead": [self.steps, BASE_CHANNELS + effect_channels],
        }

    @property
    def width(self) -> int:
        """Return the width of a window's truth, which has the values ahead and then their weights."""
        return 2 * self.steps

    @property
    def row_bytes(self) -> int:
        """Return the bytes of a packed row, with its share of the header of a short series."""
        return 32 + 8 * len(self.known)

    def suits(self, shape: Sequence[Optional[int]]) -> bool:
        return [*shape] == [MEMBERS * self.steps * len(QUANTILES)]

    def require_row_predictions(self, model: object) -> None:
        raise wrong_use(f"model {model}")

    def is_sound(self) -> bool:
        seasons = self.seasons or []
        clock_fits = self.clock is None or (
            self.clock.is_sound()
            and (self.clock.unit == INTEGER) == (self.time_type == "integer")
            and (self.clock.zone is not None) == (self.time_type == "timestamptz")
        )
        return (
            clock_fits
            and self.time_type in _TIME_TYPES
            and all(each.columns == [each.name] and each.name in self.columns for each in self.readings)
            and all(each.format.is_sound() for each in self.readings)
            and (self.holidays is None or (self.time_type != "integer" and self.holidays.is_sound()))
            and not (self.events and not (self.clock and self.clock.week_steps))
            and len(self.events or []) <= MAX_EVENTS
            and all(event.is_sound(self.holidays) for event in self.events or [])
            and self.zero_fill >= self.shared_end
            and 1 <= self.horizon <= MAX_HORIZON
            and len(seasons) <= MAX_SEASONS
            and all(1 < season <= MAX_SEASON for season in seasons)
            and all(column.signals and column.scale > 0 for column in self.known)
            and self.signals <= MAX_SIGNALS
            and all(effect.spread > 0 for effect in self.effects)
            and 0 <= self.units <= MAX_UNITS
            and 1 <= self.method_version <= METHOD_VERSION
            and 1 <= self.folds <= MAX_FOLDS
            and len(self.blend) == len(METHODS)
            and min(self.blend) >= 0
            and math.isclose(sum(self.blend), 1)
            and len(self.stretches) in (0, 2)
            and all(len(row) == len(COVERAGES) and min(row) >= 0 for row in self.stretches)
        )

    @property
    def is_measured(self) -> bool:
        return self.clock is not None and self.seasons is not None and len(self.effects) == self.signals


@dataclass
class Window(Feature):
    """One input of the network. The worker cuts it from a series, so it takes no room in a record."""

    KIND: ClassVar[str] = "window"
    shape: list[int]

    @property
    def inputs(self) -> list[InputGroup]:
        return [Values(math.prod(self.shape))]

    @property
    def row_shape(self) -> list[int]:
        return self.shape

    @property
    def row_bytes(self) -> int:
        return 0


def windows_of(forecast: Forecast) -> list[Feature]:
    return [Window(name, shape) for name, shape in forecast.input_shapes.items()]


def normal_stretch(coverage: float) -> float:
    """Return the factor that gives an interval between the outer QUANTILES this coverage, if errors are normal."""
    from statistics import NormalDist  # This import is late, since it would take memory in every connection.

    return NormalDist().inv_cdf((1 - coverage) / 2) / NormalDist().inv_cdf(QUANTILES[0])


def wrong_use(model: str) -> PgKerasError:
    return PgKerasError(
        WRONG_OBJECT_TYPE,
        f"{model} forecasts series, so this function does not apply to it",
        hint="Use madlib_forecast(model, source) to forecast, madlib_evaluate to backtest, "
        "and madlib_fit_series(..., replace := true) to train it anew.",
    )
