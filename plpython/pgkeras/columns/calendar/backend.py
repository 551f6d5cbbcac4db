"""Dates and moments, for the default network."""

from __future__ import annotations

import statistics
from dataclasses import replace

from pgkeras import limits
from pgkeras.columns.backend.kinds import Candidate, Verdict
from pgkeras.columns.calendar.spec import DAY, WEEKDAYS, Calendar
from pgkeras.columns.category.backend import common_values
from pgkeras.columns.number.backend import KIND as NUMBER_KIND
from pgkeras.columns.number.backend import plain_number
from pgkeras.columns.ranked.backend import RankedKind, numbers_among
from pgkeras.columns.ranked.spec import Ranked
from pgkeras.db.session import Row, Session
from pgkeras.db.spelling import number_sql
from pgkeras.engine.survey.scans import Census, CensusRequest
from pgkeras.networks.inputs.ranks import RANK_BINS

_NEARLY_A_YEAR = 350 * DAY
_LEAST_ROWS_IN_DAY = 10
_LEAST_ROWS_FOR_MONTH = 150
_TWO_MONTHS_IN_DAYS = 58


class CalendarKind(RankedKind[Calendar]):
    def takes(self, candidate: Candidate) -> bool:
        return candidate.for_ensemble and candidate.column.type_class == "time"

    def aggregates(self, candidate: Candidate) -> dict[str, str]:
        days = f"{number_sql(candidate.column)} / {DAY}"
        return {**NUMBER_KIND.aggregates(candidate), "whole": f"bool_and({days} = trunc({days}))"}

    def census(self, session: Session, candidate: Candidate, facts: Row) -> CensusRequest | None:
        if not facts["count"] or not RANK_BINS * DAY < facts["high"] - facts["low"] < float("inf"):
            return None
        return CensusRequest(f"floor({number_sql(candidate.column)} / {DAY})::int8::text", limits.MAX_EMBEDDINGS + 1)

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        """Propose the cycles that the table's dates go round.

        Any other would repeat the trend, and mislead beyond its end.
        """
        verdict = NUMBER_KIND.propose(session, candidate, facts, census)
        if verdict.feature is None:
            return verdict
        plain = plain_number(candidate, facts)
        span = facts["high"] - facts["low"]
        feature = Calendar(
            plain.name,
            flagged=plain.flagged,
            extent=plain.bounds,
            has_weekday=span >= (WEEKDAYS - 1) * DAY,
            has_hour=span >= DAY and not facts["whole"],
            has_season=span >= _NEARLY_A_YEAR,
            has_month=facts["count"] >= _LEAST_ROWS_FOR_MONTH and _fills_months(census),
        )
        # Each day gets an embedding, which can learn a holiday or a storm.
        if RANK_BINS < census.distinct <= facts["count"] / _LEAST_ROWS_IN_DAY:
            feature.ids = numbers_among(common_values(census))
        return replace(verdict, feature=feature)

    def merged(self, part: Calendar, proposed: Ranked, facts: Row) -> Calendar:
        """Add the cycles that new rows complete, since rows well beyond the known dates may go round a further one."""
        part = super().merged(part, proposed, facts)
        first, last = (part.knots[0], part.knots[-1]) if part.knots else (part.median, part.median)
        if not isinstance(proposed, Calendar) or max(first - facts["low"], facts["high"] - last) <= (last - first) / 20:
            return part
        return replace(
            part,
            has_weekday=part.has_weekday or proposed.has_weekday,
            has_hour=part.has_hour or proposed.has_hour,
            has_season=part.has_season or proposed.has_season,
            has_month=part.has_month or proposed.has_month,
        )


def _fills_months(census: Census) -> bool:
    """Return whether the days span two months, and are mostly within a week of each other, as birthdays are not."""
    days = numbers_among([*census.counts])
    gaps = [later - earlier for earlier, later in zip(days, days[1:])]
    return sum(gaps) >= _TWO_MONTHS_IN_DAYS and statistics.median(gaps) <= WEEKDAYS


KIND = CalendarKind()
