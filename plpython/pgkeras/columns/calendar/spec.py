"""A date or a moment as the default network reads it: its trend, and its place in the day, week, month and year."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from pgkeras.columns.ranked.spec import Ranked
from pgkeras.networks.inputs.group import InputGroup
from pgkeras.networks.inputs.ranks import RANK_BINS, Ranks
from pgkeras.networks.inputs.values import Values

DAY = 86400
YEAR = 365.2425 * DAY
WEEKDAYS = 7


class Cycle(NamedTuple):
    """A cycle gives the sine and the cosine of a moment's phase as values, and its step as ranks."""

    name: str
    seconds: float
    steps: int

    @property
    def rank_starts(self) -> range:
        """Return the first step of each rank input.

        One rank covers at most RANK_BINS steps, so a long cycle needs several.
        """
        return range(0, self.steps, RANK_BINS)


HOURS = Cycle("hour", DAY, 24)
SEASONS = Cycle("day of the year", YEAR, RANK_BINS)


@dataclass
class Calendar(Ranked):
    """The trend is a Ranked of the seconds since 1970, whose ids are days. All are in UTC. NULL is in no cycle."""

    KIND: ClassVar[str] = "calendar"
    reading: str = "time"
    has_weekday: bool = False
    """If set, each weekday has an input, starting from Thursday."""
    has_hour: bool = False
    has_season: bool = False
    has_month: bool = False
    """If set, the last two ranks are the days since the month's first, and the days until its last."""

    @property
    def cycles(self) -> list[Cycle]:
        return [HOURS] * self.has_hour + [SEASONS] * self.has_season

    @property
    def inputs(self) -> list[InputGroup]:
        values = Values(WEEKDAYS * self.has_weekday + 2 * len(self.cycles))
        ranks = Ranks(sum(len(cycle.rank_starts) for cycle in self.cycles) + 2 * self.has_month)
        return [*super().inputs, values, ranks]

    def input_names(self, group: type[InputGroup]) -> list[Hashable]:
        if group is Values:
            waves = [(cycle.name, wave) for cycle in self.cycles for wave in ("sine", "cosine")]
            return [*range(1 + self.flagged), *(("weekday", day) for day in range(WEEKDAYS * self.has_weekday)), *waves]
        if group is Ranks:
            steps = [(cycle.name, start) for cycle in self.cycles for start in cycle.rank_starts]
            return [*range(self.has_rank), *steps, *["since the first", "until the last"] * self.has_month]
        return super().input_names(group)

    @property
    def shown_type(self) -> str:
        return "time"

    @property
    def details(self) -> str:
        calendar = ["weekday"] * self.has_weekday + [cycle.name for cycle in self.cycles]
        calendar += ["day of the month"] * self.has_month
        return ", ".join([*calendar, "trend", *self._extras("days")])
