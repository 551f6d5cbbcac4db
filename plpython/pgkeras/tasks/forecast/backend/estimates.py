"""What the survey of the values shows: the seasons, and the effects of the columns known in advance."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from itertools import zip_longest

from pgkeras.tasks.forecast.spec.clock import INTEGER, Clock
from pgkeras.tasks.forecast.spec.forecast import MAX_SEASON, MAX_SEASONS, UNKNOWN_EFFECT, Effect
from pgkeras.tasks.forecast.spec.messages import LEAST_RISES, Likeness, ValueSurvey, is_closure

_ON_CALENDAR = (0.02, 2.5)
_ELSEWHERE = (0.1, 4.5)
"""A season outside the calendar needs this correlation between cycles, and this many of its standard errors."""
_LIKELY = 0.3
_UNTESTABLE_CYCLES = 2.75
_NEARLY_AS_STRONG = 0.6
_LEAST_TOTAL_STEPS = 12
_MOST_YEARLY_MISFIT = 0.15


def seasons_of(clock: Clock, surveys: Sequence[ValueSurvey]) -> list[int]:
    """Return the calendar's seasons that the series show, or failing that, the strongest cycle of any length."""
    evidence = _Evidence([each for survey in surveys for each in survey.likenesses])
    longest = max(survey.longest for survey in surveys)
    misfits = [each for survey in surveys for each in survey.yearly_misfits]
    has_yearly_wave = statistics.median(misfits or [1]) < _MOST_YEARLY_MISFIT
    found: list[int] = []
    for period in clock.calendar_seasons:
        # Missing the calendar's first season costs far more than assuming it, so few values need not prove it.
        is_likely = period <= longest <= _UNTESTABLE_CYCLES * period or evidence.strength(period) >= _LIKELY
        is_assumed = is_likely and period == clock.calendar_seasons[0]
        is_assumed |= has_yearly_wave and period == clock.calendar_seasons[-1]
        if period <= MAX_SEASON and (is_assumed or evidence.shows(period, found[-1] if found else 1, _ON_CALENDAR)):
            found.append(period)
    strongest = evidence.strongest()
    is_outdone = not found or evidence.strength(found[0]) < evidence.strength(strongest or 0) * _NEARLY_AS_STRONG
    if strongest and is_outdone and not any(strongest % period == 0 for period in found):
        longer = [period for period, within in evidence.sums if within == strongest] if clock.unit == INTEGER else []
        return [strongest, *(period for period in longer if evidence.shows(period, strongest, _ELSEWHERE))]
    return found[-MAX_SEASONS:] if len(found) > MAX_SEASONS else found


def effects_of(moments: Sequence[list[list[float]]]) -> list[Effect]:
    """Average the series' own slopes, weighted by their precision. Their spread is what noise does not explain."""
    effects = []
    for shards in zip(*moments):
        series, precision, first, second = map(sum, zip(*shards))
        if not precision:
            effects.append(UNKNOWN_EFFECT)
            continue
        mean = first / precision
        between = max(0, second - first * mean - (series - 1)) / precision
        trusted = mean * max(0, 1 - 1 / max(mean**2 * precision, 1))
        effects.append(Effect(trusted, math.sqrt(between + (mean / 10) ** 2 + 1 / precision)))
    return effects


def never_falls(surveys: Sequence[ValueSurvey]) -> bool:
    """Return whether the series are running totals: they have often risen, and none has ever fallen."""
    rises, steps = sum(each.rises for each in surveys), sum(each.steps for each in surveys)
    return rises >= LEAST_RISES and steps >= _LEAST_TOTAL_STEPS and not any(each.falls for each in surveys)


def closures_of(surveys: Sequence[ValueSurvey]) -> list[int]:
    """Return the states of the signals in which all the series together have been zero."""
    states = zip_longest(*(survey.state_tallies for survey in surveys), fillvalue=[0.0] * 6)
    return [number for number, shards in enumerate(states) if is_closure(*map(sum, zip(*shards)))]


class _Evidence:
    def __init__(self, likenesses: Sequence[Likeness]) -> None:
        self.sums: dict[tuple[int, int], tuple[float, float]] = {}
        for each in likenesses:
            correlation, pairs = self.sums.get((each.period, each.within), (0, 0))
            self.sums[each.period, each.within] = correlation + each.correlation, pairs + each.pairs

    def strength(self, period: int, within: int = 1) -> float:
        correlation, pairs = self.sums.get((period, within), (0, 0))
        return correlation / pairs if pairs else 0

    def shows(self, period: int, within: int, least: tuple[float, float]) -> bool:
        strength, (_, pairs) = self.strength(period, within), self.sums.get((period, within), (0, 0))
        is_plain = strength > 0.8 and pairs >= (4 if least == _ON_CALENDAR else 12)
        return is_plain or (strength >= least[0] and strength * math.sqrt(pairs) >= least[1])

    def strongest(self) -> int | None:
        """Return the strongest cycle. A cycle also shows at its multiples, and a smooth one at its neighbours."""
        peaks = [
            period
            for period, within in sorted(self.sums)
            if within == 1
            and self.shows(period, 1, _ELSEWHERE)
            and self.strength(period) >= max(self.strength(period - 1), self.strength(period + 1))
        ]
        if not peaks:
            return None
        best = max(map(self.strength, peaks))
        return next(period for period in peaks if self.strength(period) >= _NEARLY_AS_STRONG * best)
