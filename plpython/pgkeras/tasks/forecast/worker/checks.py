"""Checking that rows suit a forecaster's clock, with the errors and warnings for those that do not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pgkeras.columns.spec import listed
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.spec.spellings import SPACES
from pgkeras.tasks.forecast.spec.clock import INTEGER, YEAR, Clock
from pgkeras.tasks.forecast.spec.month_days import EPOCH
from pgkeras.tasks.forecast.worker import grid
from pgkeras.tasks.forecast.worker.reading import Rows

_OUTLYING_YEARS, _LEAST_HISTORY = 5, 10
_TRUNCATIONS = {f"1 {unit}": unit for unit in ("second", "minute", "hour", "day", "week", "month", "year")}


@dataclass(frozen=True)
class Checks:
    rows: Rows
    clock: Clock
    has_value: np.ndarray
    anchors: np.ndarray
    steps: np.ndarray
    """These are the steps from its series' end to each row. The hour that comes twice in autumn counts twice."""

    def require_distinct_steps(self) -> None:
        rows, clock = self.rows, self.clock
        repeats = rows.follows[self.steps[rows.follows] == self.steps[rows.follows - 1]]
        if clock.hours:  # An opening hour comes twice if the clocks go back during it.
            offsets = rows.walls - rows.times
            repeats = repeats[offsets[repeats] == offsets[repeats - 1]]
        for row in repeats[:1]:
            raise PgKerasError(
                DATA_EXCEPTION,
                f"{rows.named(row)} has several rows in one step of {clock}",
                f"Two are for {rows.spelt(row - 1)} and {rows.spelt(row)}.",
                f"Fit with a shorter step, or sum the rows in a view: {rows.grouping(self._truncation())}",
            )

    def refuse_outlying_ends(self) -> None:
        """Refuse a last time far beyond the others.

        One mistyped year would put the whole history out of reach.
        """
        rows = self.rows
        if self.clock.unit == INTEGER:
            return
        steps = self.steps - self.steps[self.anchors][rows.owners]
        is_earlier = self.has_value & (steps < 0)
        before = np.maximum.reduceat(np.where(is_earlier, np.arange(len(is_earlier)), 0), rows.starts)
        is_outlying = (
            (np.bincount(rows.owners[is_earlier], minlength=len(rows)) >= _LEAST_HISTORY)
            & (steps[before] <= -self.rows.forecast.memory)
            & (rows.times[self.anchors] - rows.times[before] > _OUTLYING_YEARS * YEAR)
        )
        for series in np.flatnonzero(is_outlying)[:1]:
            last = self.anchors[series]
            raise PgKerasError(
                DATA_EXCEPTION,
                f"{rows.named(last)} ends with one value for {rows.spelt(last)}, long after all its others",
                f"The one before is for {rows.spelt(before[series])}.",
                "Correct that time, or leave the row out with a view.",
            )

    def require_future_rows(self, source: str, is_closed: np.ndarray) -> None:
        """Refuse series that lack future rows.

        `is_closed` has the shape (series, horizon), and marks steps that need none.
        """
        forecast, rows = self.rows.forecast, self.rows
        is_ahead = (self.steps >= 1) & (self.steps <= forecast.horizon)
        is_ahead[is_ahead] = ~is_closed[rows.owners[is_ahead], self.steps[is_ahead] - 1]
        counts, wanted = np.bincount(rows.owners[is_ahead], minlength=len(rows)), (~is_closed).sum(axis=1)
        for series in np.flatnonzero(counts < wanted)[:1]:
            anchor, names = self.anchors[series], ", ".join(f'"{column.name}"' for column in forecast.known)
            end = grid.spelt(int(max([rows.times[anchor], *rows.end_time])), forecast.time_type)
            raise PgKerasError(
                DATA_EXCEPTION,
                f"the model needs future values of {names}, and {source} lacks them",
                f"There are rows for {counts[series]} of the {wanted[series]} steps of {self.clock} that follow "
                f"{end} in {rows.named(anchor)}.",
                f'Add a row for each series and step ahead, with those columns and with NULL for "{forecast.name}".',
            )
        self._require_future_numbers(is_ahead, source)
        for row in np.flatnonzero(is_ahead & (rows.unknown >= 0))[:1]:
            column = forecast.known[rows.unknown[row]]
            labels = [*(column.usual or [])[:1], *(column.categories or [])]
            values = listed([label.strip(SPACES) for label in labels if label])
            raise PgKerasError(
                DATA_EXCEPTION,
                f'{source} plans a value of "{column.name}" that the model never saw with a value of "{forecast.name}"',
                f"It is for {rows.spelt(row)} in {rows.named(row)}. The model knows {values or 'only NULL'}.",
                "Use the known value that is most like it, or NULL for the usual state.",
            )

    def require_holidays(self, times: np.ndarray) -> None:
        """Refuse to forecast times for which the model does not know the holidays."""
        holidays = self.rows.forecast.holidays
        if holidays and grid.months(times).max() // 12 + EPOCH.year > holidays.last_year:
            raise PgKerasError(
                DATA_EXCEPTION,
                f"the forecast goes beyond the holidays of {holidays.place} that the model has",
                f"They end in {holidays.last_year}." if holidays.last_year else "None are known for its years.",
                "Check the years of the rows. Fit on the latest ones, with a shorter horizon, or without holidays.",
            )

    def warning(self, source: str) -> str | None:
        if self.rows.has_closed_values:
            return f"the model's step is {self.clock}, so it skips the values that {source} has for other times"
        return self._warning_of_coarseness(source)

    def _warning_of_coarseness(self, source: str) -> str | None:
        """Warn of series that are coarser than the clock, since weekly totals would pass for daily values with gaps."""
        later = self.rows.follows[self.has_value[self.rows.follows]]
        spaces = self.steps[later] - self.steps[later - 1]
        if self.rows.forecast.zero_fill or len(spaces) < _LEAST_HISTORY or spaces.min() == 1:
            return None
        return (
            f"the model's step is {self.clock}, but the rows of some series in {source} lie {spaces.min()} steps "
            "apart or more; each is read as the value of one step, and the steps between them as gaps"
        )

    def _require_future_numbers(self, is_ahead: np.ndarray, source: str) -> None:
        """Refuse a NULL ahead in a number that the series' past always had, since its mean would only be a guess."""
        rows, signal = self.rows, 0
        for column in self.rows.forecast.known:
            lacks = np.isnan(rows.signals[:, signal])
            signal += column.signals
            has_lacked = np.logical_or.reduceat(lacks & self.has_value, rows.starts)
            for row in np.flatnonzero(lacks & is_ahead & ~has_lacked[rows.owners])[:1]:
                what, wanted = ("NULL or not above 0", " above 0") if column.logarithm else ("NULL", "")
                raise PgKerasError(
                    DATA_EXCEPTION,
                    f'the model needs future values of "{column.name}"{wanted}, and {source} lacks some',
                    f"It is {what} for {rows.spelt(row)} in {rows.named(row)}, which it never was before.",
                    "Fill in the value that you expect, such as the latest.",
                )

    def _truncation(self) -> str:
        clock = self.clock
        if clock.unit == INTEGER:
            return f"{{}} / {clock.size} * {clock.size}"
        unit = "month" if clock.month_days else {**_TRUNCATIONS, "3 months": "quarter"}.get(clock.spacing)
        return f"date_trunc('{unit}', {{}})" if unit else f"date_bin('{clock.spacing}', {{}}, '2000-01-01')"
