"""Finding the days of the week and the hours at which the series are closed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace

from pgkeras.tasks.forecast.spec.clock import DAY, WORKING_DAY, Clock
from pgkeras.tasks.forecast.spec.messages import Slot, SlotSurvey

_LEAST_CYCLES = 2
_SIGNIFICANCE = 0.05


def with_closures(clock: Clock, surveys: Sequence[SlotSurvey], keeps_every_row: bool) -> tuple[Clock, int] | None:
    """Return the clock without its closed slots, and the number of values that lie in those, if any is closed."""
    week = [_joined(slots, max(each.cycles for each in slots)) for slots in zip(*(each.slots for each in surveys))]
    per_day = len(week) // 7
    day = [_joined(week[slot::per_day], sum(each.cycles for each in week[slot::per_day])) for slot in range(per_day)]
    # A few days show the opening hours, and it takes two weeks to show the days off.
    is_closed = [
        (weekly or daily) and not (keeps_every_row and slot.values)
        for slot, weekly, daily in zip(week, _closed(week), itertools.cycle(_closed(day)))
    ]
    open_slots = [slot for slot, closed in enumerate(is_closed) if not closed]
    if not 1 < len(open_slots) < len(week):
        return None
    closed = sum(slot.values for slot in itertools.compress(week, is_closed))
    if clock.size == DAY:
        return Clock(WORKING_DAY, days=open_slots, zone=clock.zone), closed
    changes = [slot for slot, (one, other) in enumerate(zip([True, *is_closed], [*is_closed, True])) if one != other]
    return replace(clock, hours=[[*ends] for ends in zip(changes[::2], changes[1::2])]), closed


def _joined(slots: Sequence[Slot], cycles: int) -> Slot:
    values, chances = sum(each.values for each in slots), sum(each.chances for each in slots)
    return Slot(values, chances, cycles, any(each.is_regular for each in slots))


def _closed(slots: Sequence[Slot]) -> list[bool]:
    """Find the closed slots.

    A slot is closed if no series uses it regularly, and the other slots' rate of gaps cannot explain that.
    """
    used = _joined([slot for slot in slots if slot.is_regular], 0)
    gap_rate = max(1 - used.values / used.chances, 1e-9)

    def is_closed(slot: Slot) -> bool:
        if slot.is_regular or slot.cycles < _LEAST_CYCLES:
            return False
        gaps = max(slot.chances - slot.values, 0)
        # This bounds the binomial probability of so many gaps from above.
        ways = math.lgamma(slot.values + gaps + 1) - math.lgamma(slot.values + 1) - math.lgamma(gaps + 1)
        return ways + gaps * math.log(gap_rate) < math.log(_SIGNIFICANCE / len(slots))

    return [*map(is_closed, slots)]
