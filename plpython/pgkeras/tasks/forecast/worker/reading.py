"""Reading a buffer of whole series.

A record is the length of a series' key and the number of its rows as int32, the key as JSON, the source's last time if
the series share their end, and the rows in order. A time is an int64, followed by the same on the wall clock if it has
a zone. A row is its time, the target, and the columns known in advance.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from pgkeras.columns.spec import NULL_NUMBER, UNKNOWN
from pgkeras.errors import DATA_EXCEPTION, PgKerasError, excerpt, not_finite
from pgkeras.protocol import Payload
from pgkeras.tasks.forecast.spec.clock import HOUR, Clock
from pgkeras.tasks.forecast.spec.forecast import Forecast, Known
from pgkeras.tasks.forecast.worker import grid
from pgkeras.tasks.forecast.worker.summer_time import comes_twice

_HEADER = struct.Struct(">II")
_LATEST_TIME = 2**62


class Records:
    """A buffer, taken apart only as far as its series."""

    def __init__(self, forecast: Forecast, buffer: Payload) -> None:
        times = ["time", "wall"] if forecast.time_type == "timestamptz" else ["time"]
        known = [(f"known{n}", ">f8" if each.categories is None else ">i2") for n, each in enumerate(forecast.known)]
        self.row_type = np.dtype([*((name, ">i8") for name in times), ("value", ">f8"), *known])
        self.keys: list[memoryview] = []
        self.rows: list[memoryview] = []
        view, end, time_bytes = memoryview(buffer), 0, 8 * len(times) * forecast.shared_end
        while end + _HEADER.size <= len(view):
            key_bytes, rows = _HEADER.unpack_from(view, end)
            start = end + _HEADER.size + key_bytes + time_bytes
            end = start + max(1, rows) * self.row_type.itemsize
            self.keys.append(view[start - time_bytes - key_bytes : start - time_bytes])
            self.rows.append(view[start:end])
        if end != len(view) or not end:
            raise PgKerasError(DATA_EXCEPTION, f"a buffer of {len(view)} bytes does not hold whole series")
        self.source_end = np.frombuffer(view[start - time_bytes : start], ">i8").astype(np.int64)
        """This is the time that the series share as their end. It is empty if they end separately."""

    def __len__(self) -> int:
        return len(self.keys)


class Rows:
    """The checked rows of some series, one series after another. NaN is NULL."""

    def __init__(self, forecast: Forecast, records: Records, chosen: Sequence[int] | None = None) -> None:
        self.forecast = forecast
        chosen = range(len(records)) if chosen is None else chosen
        self._keys = [records.keys[number] for number in chosen]
        table = np.frombuffer(b"".join([records.rows[number] for number in chosen]), records.row_type)
        counts = np.array([len(records.rows[number]) for number in chosen]) // records.row_type.itemsize
        self.owners = np.repeat(np.arange(len(counts)), counts)
        self.times = table["time"].astype(np.int64)
        if any(((each > _LATEST_TIME) | (each < -_LATEST_TIME)).any() for each in (self.times, records.source_end)):
            message = f'column "{forecast.time_column}" holds a time that is infinite or out of range'
            raise PgKerasError(DATA_EXCEPTION, message, hint="Leave such rows out with a view.")
        is_local = forecast.time_type == "timestamptz" and not (forecast.clock and forecast.clock.zone == "UTC")
        self.walls = table["wall"].astype(np.int64) if is_local else self.times
        self.end_time = records.source_end[:1]
        self.end_wall = records.source_end[1:] if is_local else self.end_time
        self.values = _numbers(table["value"], forecast.name)
        blocks = [_signals(table[f"known{number}"], column) for number, column in enumerate(forecast.known)]
        self.signals = np.hstack([np.empty((len(table), 0)), *blocks], dtype=np.float32)
        self.unknown = np.full(len(table), -1, np.int8)
        """For each row, this is the number of a feature whose text training never saw, or -1."""
        for number, column in enumerate(forecast.known):
            if column.usual is not None:
                self.unknown[table[f"known{number}"] == UNKNOWN] = number
        self._index()
        self._merge_repeated_hours()
        self.has_closed_values = False
        """This says whether values were left out, since they lie in closed slots."""
        if forecast.clock and forecast.clock.open_slots:
            self._leave_out_closed(forecast.clock)

    def __len__(self) -> int:
        return len(self._keys)

    def named(self, row: int) -> str:
        """Name the series of a row, for a message."""
        key = excerpt(str(self._keys[self.owners[row]], "utf-8", "replace"))
        return f"the series {key}" if self.forecast.series else "the series"

    def spelt(self, row: int) -> str:
        return grid.spelt(int(self.times[row]), self.forecast.time_type)

    def grouping(self, time_sql: str = "{}") -> str:
        """Return the query that leaves one row for each series and time."""
        forecast = self.forecast
        keys, time, target = [*map(_quoted, forecast.series)], _quoted(forecast.time_column), _quoted(forecast.name)
        moment = time_sql.replace("{}", time)
        known = [
            f"{'bool_or' if each.boolean else 'max'}({_quoted(each.name)}) AS {_quoted(each.name)}"
            for each in forecast.known
        ]
        columns = [*keys, time if moment == time else f"{moment} AS {time}", f"sum({target}) AS {target}", *known]
        return f"SELECT {', '.join(columns)} FROM ... GROUP BY {', '.join([*keys, moment])}"

    def _index(self) -> None:
        is_first = np.diff(self.owners, prepend=-1) > 0
        self.starts = np.flatnonzero(is_first)
        self.follows = np.flatnonzero(~is_first)
        """These are the rows that are not the first of their series."""

    def _keep(self, is_kept: np.ndarray) -> None:
        self.owners, self.times, self.walls = self.owners[is_kept], self.times[is_kept], self.walls[is_kept]
        self.values, self.signals, self.unknown = self.values[is_kept], self.signals[is_kept], self.unknown[is_kept]
        self._index()

    def _merge_repeated_hours(self) -> None:
        """Refuse two rows for one time, unless it came twice as the clocks went back. Those rows get their mean."""
        repeats = self.follows[self.times[self.follows] == self.times[self.follows - 1]]
        if not len(repeats):
            return
        for row in repeats.tolist():
            if not self._is_repeated_hour(row):
                raise self._several_rows(row)
        first, second = self.values[repeats - 1], self.values[repeats]
        self.values[repeats] = np.fmin(first, second) / 2 + np.fmax(first, second) / 2
        self._keep(~np.isin(np.arange(len(self.times)), repeats - 1))

    def _is_repeated_hour(self, row: int) -> bool:
        """Return whether the row is the second of just two at one time, among others that are at most an hour apart."""
        near = slice(max(row - 2, 0), row + 2)
        distances = np.abs(self.times[near] - self.times[row])[self.owners[near] == self.owners[row]]
        is_pair = (distances == 0).sum() == 2 < (distances <= HOUR).sum()
        return bool(self.forecast.time_type == "timestamp" and is_pair and comes_twice(int(self.times[row])))

    def _several_rows(self, row: int) -> PgKerasError:
        values = self.values[(self.owners == self.owners[row]) & (self.times == self.times[row])]
        agreement = "the same value" if len(np.unique(values)) == 1 else "different values"
        return PgKerasError(
            DATA_EXCEPTION,
            f"{self.named(row)} has {len(values)} rows for {self.spelt(row)}",
            f'They have {agreement} of "{self.forecast.name}".',
            f"Name every column that tells series apart in series, or sum the rows in a view: {self.grouping()}",
        )

    def _leave_out_closed(self, clock: Clock) -> None:
        is_open = grid.is_open(clock, self.walls)
        if is_open.all():
            return
        for row in self.starts[~np.logical_or.reduceat(is_open, self.starts)][:1]:
            message = f"{self.named(row)} has rows only for closed times, such as {self.spelt(row)}"
            hint = f"Leave it out with a view, or fit with step := '{clock.spacing}'."
            raise PgKerasError(DATA_EXCEPTION, message, f"The step is {clock}.", hint)
        self.has_closed_values = not np.isnan(self.values[~is_open]).all()
        self._keep(is_open)


def _quoted(name: str) -> str:
    is_plain = name.isascii() and name.isidentifier() and name.islower()
    return name if is_plain else '"' + name.replace('"', '""') + '"'


def _numbers(field: np.ndarray, name: str) -> np.ndarray:
    numbers = field.astype(np.float64)
    if not (np.isfinite(numbers) | (numbers.view(np.uint64) == NULL_NUMBER)).all():
        raise not_finite(name)
    return numbers


def _signals(field: np.ndarray, column: Known) -> np.ndarray:
    if column.categories is not None:
        return np.asarray(field[:, None] == np.arange(len(column.categories)))
    numbers = _numbers(field, column.name)
    if column.logarithm:  # A value that has no logarithm is taken as missing.
        numbers = np.log(np.where(numbers > 0, numbers, np.nan))
    with np.errstate(over="ignore"):
        return np.clip((numbers - column.centre) / column.scale, -1e4, 1e4)[:, None]
