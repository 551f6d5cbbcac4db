"""Dates and moments for the default network. Their column is float64 seconds, with NaN for NULL."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pgkeras.columns.calendar.spec import DAY, WEEKDAYS, Calendar
from pgkeras.columns.number.worker import exact
from pgkeras.columns.ranked.worker import RankedCodec
from pgkeras.columns.worker.codecs import Slots, Tensor

_HOUR, _WEEK = DAY // 24, WEEKDAYS * DAY
_DAYS_IN_5_MONTHS, _DAYS_IN_4_YEARS, _DAYS_IN_400_YEARS = 153, 1461, 146_097
_DAYS_SINCE_MARCH_OF_YEAR_0 = 719_468


class CalendarCodec(RankedCodec[Calendar]):
    """The codec of dates and moments. The trend fills the first slots, and the calendar fills the rest."""

    ID_UNIT = DAY

    def __init__(self, part: Calendar) -> None:
        super().__init__(part)
        self._cycles = part.cycles

    def encode(self, column: np.ndarray, out: Slots) -> None:
        super().encode(column, out)
        present, seconds = ~np.isnan(column), np.nan_to_num(column)
        values, ranks = [], []
        if self.part.has_weekday:
            weekdays = seconds // DAY % WEEKDAYS
            values += [weekdays == weekday for weekday in range(WEEKDAYS)]
        for cycle in self._cycles:
            phase = seconds / cycle.seconds % 1
            values += [np.sin(math.tau * phase), np.cos(math.tau * phase)]
            ranks += [phase * cycle.steps - start for start in cycle.rank_starts]
        if self.part.has_month:
            ranks += _place_in_month((seconds // DAY).astype(np.int64))
        for slot, value in enumerate(values, 1 + self.part.flagged):
            out.values[:, slot] = value * present
        for slot, rank in enumerate(ranks, self.part.has_rank):
            out.ranks[:, slot] = rank * present

    def encode_one(self, entry: float, out: Slots) -> None:
        super().encode_one(entry, out)
        slot, rank_slot = 1 + self.part.flagged, int(self.part.has_rank)
        out.values[0, slot:] = 0
        if math.isnan(entry):
            out.ranks[0, rank_slot:] = 0
            return
        if self.part.has_weekday:
            out.values[0, slot + int(entry // DAY % WEEKDAYS)] = 1
            slot += WEEKDAYS
        for cycle in self._cycles:
            phase = entry / cycle.seconds % 1
            out.values[0, slot] = math.sin(math.tau * phase)
            out.values[0, slot + 1] = math.cos(math.tau * phase)
            slot += 2
            for start in cycle.rank_starts:
                out.ranks[0, rank_slot] = phase * cycle.steps - start
                rank_slot += 1
        if self.part.has_month:
            out.ranks[0, rank_slot:] = _place_in_month(int(entry // DAY))

    def stand_in(self, value: float, rounded: float) -> float:
        """Return the moment to store in a reference row.

        If the network reads the hour or weekday, it moves by whole weeks.
        """
        if not (self.part.has_weekday or self.part.has_hour):
            return super().stand_in(value, rounded)
        weeks = 0 if value // DAY in self._code_of_id else round((rounded - value) / _WEEK)
        return value // _HOUR * _HOUR + weeks * _WEEK

    def export(self, column: Tensor) -> Slots:
        from keras import ops

        trend, missing = super().export(column), ops.isnan(column)
        present, seconds = 1 - ops.cast(missing, "float32"), ops.where(missing, exact(0), column)
        values, ranks = [trend.values], [trend.ranks] * self.part.has_rank
        days = ops.cast(ops.floor(seconds / exact(DAY)), "int32")
        if self.part.has_weekday:
            weekdays = ops.mod(days, WEEKDAYS)
            values.append(ops.cast(ops.equal(weekdays, np.arange(WEEKDAYS, dtype=np.int32)), "float32") * present)
        for cycle in self._cycles:
            turns = seconds / exact(cycle.seconds)
            phase = ops.cast(turns - ops.floor(turns), "float32")
            values += [ops.sin(math.tau * phase) * present, ops.cos(math.tau * phase) * present]
            ranks += [(phase * cycle.steps - start) * present for start in cycle.rank_starts]
        if self.part.has_month:
            ranks += [ops.cast(each, "float32") * present for each in _place_in_month(days)]
        return Slots(ops.concatenate(values, 1), ops.concatenate(ranks, 1) if ranks else None, trend.codes)


def _place_in_month(days: Any) -> list[Any]:
    """Return the days since the first of the month and until its last, from the days since 1970.

    It uses only integer arithmetic, so that it serves a number, an array and an export's tensor alike.
    """
    since_first = _days_into_month(days)
    length = 31 - _days_into_month(days - since_first + 31)
    return [since_first, length - 1 - since_first]


def _days_into_month(days: Any) -> Any:
    """Return the days since the first of the month.

    Years count from March here, so that a leap day ends its year. The calendar repeats every 400 years.
    """
    day = (days + _DAYS_SINCE_MARCH_OF_YEAR_0) % _DAYS_IN_400_YEARS
    day = day - (4 * day + 3) // _DAYS_IN_400_YEARS * _DAYS_IN_400_YEARS // 4  # This is the day of the century.
    day = day - (4 * day + 3) // _DAYS_IN_4_YEARS * _DAYS_IN_4_YEARS // 4  # This is the day of the year.
    return (5 * day + 2) % _DAYS_IN_5_MONTHS // 5


CODEC = CalendarCodec
