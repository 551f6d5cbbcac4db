"""Numbers, for the default network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from pgkeras import limits
from pgkeras.columns.backend import fields
from pgkeras.columns.backend.kinds import Candidate, FeatureKind, Report, Verdict, is_named_like_a_key
from pgkeras.columns.category.backend import (
    LISTED_VALUES,
    common_values,
    do_repeat,
    embeddings_request,
    least_rows,
    note_full_embeddings,
    rarer_than,
)
from pgkeras.columns.number.backend import KIND as NUMBER_KIND
from pgkeras.columns.number.backend import plain_number
from pgkeras.columns.ranked.spec import Ranked
from pgkeras.columns.spec import Bounds, still_untrained
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.db.spelling import number_sql
from pgkeras.engine.survey.scans import Census, CensusRequest
from pgkeras.engine.survey.spread import Spread
from pgkeras.networks.inputs.ranks import RANK_BINS
from pgkeras.spec.rounding import rounded_range

AnyRanked = TypeVar("AnyRanked", bound=Ranked)

_MOST_RANKED_COLUMNS = 128
_MOST_COLUMNS_WITH_IDS = 50
"""In a wider table, numbers count as ids only if the column is named like a key."""
_MANY_ROWS = 5000
_ROWS_FOR_DOUBTFUL_ID = 8
_LARGEST_ID = 2.0**62


class RankedKind(FeatureKind[AnyRanked]):
    GROWS = True

    def takes(self, candidate: Candidate) -> bool:
        return candidate.for_ensemble and candidate.column.type_class == "number"

    def aggregates(self, candidate: Candidate) -> dict[str, str]:
        value = number_sql(candidate.column)
        whole = (
            "bool_and(true)"
            if candidate.column.base in catalog.INTEGER_TYPES
            else f"bool_and({value} = trunc({value}))"
        )
        return {**NUMBER_KIND.aggregates(candidate), "whole": whole}

    def census(self, session: Session, candidate: Candidate, facts: Row) -> CensusRequest | None:
        if not _may_be_ids(candidate, facts):
            return None
        return embeddings_request(f"{candidate.column.value_sql}::int8::text", candidate)

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        verdict = NUMBER_KIND.propose(session, candidate, facts, census)
        if verdict.feature is None:
            return verdict
        plain = plain_number(candidate, facts)
        feature = Ranked(plain.name, flagged=plain.flagged, reading=plain.reading, extent=plain.bounds)
        has_two_values = facts["whole"] and facts["high"] - facts["low"] <= 1
        feature.has_rank = candidate.peers <= _MOST_RANKED_COLUMNS and not has_two_values
        if _are_ids(candidate, census):
            feature.ids = numbers_among(common_values(census))
            note_full_embeddings(session, candidate.column, census)
        return replace(verdict, feature=feature)

    def grown(self, session: Session, candidate: Candidate, part: AnyRanked, facts: Row, census: Census) -> AnyRanked:
        proposed = self.propose(session, candidate, facts, census).feature
        return self.merged(part, proposed, facts) if isinstance(proposed, Ranked) else part

    def merged(self, part: AnyRanked, proposed: Ranked, facts: Row) -> AnyRanked:
        new = sorted({*proposed.ids} - {*part.ids})[: limits.MAX_EMBEDDINGS - len(part.ids)]
        ids = sorted([*part.ids, *new])
        untrained = still_untrained(part.ids, part.untrained, ids)
        return replace(part, flagged=part.flagged or proposed.flagged, ids=ids, untrained=untrained)

    def remeasured(self, part: AnyRanked, measured: AnyRanked) -> AnyRanked:
        """Take new knots once a bin's worth of rows lies beyond the last one, since all those rows have one rank."""
        part = replace(part, untrained=sorted({*part.untrained} & {*measured.untrained}))
        old, new = part.knots, measured.knots
        # The outer knots are rounded outwards, by up to half of a bin, so they do not show where the data ended.
        inner = new[1:-1] if len(new) > RANK_BINS else [low / 2 + high / 2 for low, high in zip(new, new[1:])]
        if not old or not inner or old[0] <= inner[0] <= inner[-1] <= old[-1]:
            return part
        has_old_rows = len(new) > RANK_BINS and new[0] <= old[min(1, len(old) - 1)] and new[-1] >= old[-2:][0]
        knots = [min(old[0], new[0]), *inner, max(old[-1], new[-1])] if has_old_rows else sorted({*old, *new})
        if len(knots) > RANK_BINS + 1:
            knots = [knots[round(step * (len(knots) - 1) / RANK_BINS)] for step in range(RANK_BINS + 1)]
        return replace(part, knots=knots, rest=None, tame=None)

    def field_sql(self, session: Session, part: AnyRanked, column: Column) -> str:
        return fields.number_field(column)

    def check_type(self, part: AnyRanked, column: Column, relation: Relation) -> None:
        fields.require_type_class(column, "time" if part.reading == "time" else "number", relation)

    def with_statistics(self, session: Session, part: AnyRanked, reports: Sequence[Report]) -> AnyRanked:
        spread = Spread(reports, part.extent)
        if outliers := spread.outliers:
            session.notice(f"{outliers.text(part.name, part.reading == 'time')}; they are kept apart from it")
            part = replace(part, rest=outliers.rounded_rest, tame=outliers.halfway)
        elif part.ids and part.extent and is_named_like_a_key(part.name):
            # A key grows with time, so a new one would otherwise count as an extreme amount.
            rest = Bounds(*rounded_range(part.extent.low, part.extent.high))
            part = replace(part, rest=rest, tame=Bounds(-_LARGEST_ID, _LARGEST_ID))
        median, scale = spread.median_and_scale()
        knots = spread.knots(RANK_BINS + 1) if part.has_rank else []
        untrained = rarer_than(least_rows(len(part.ids)), reports) if part.ids else []
        return replace(part, median=median, scale=scale, knots=knots, untrained=untrained, extent=None)


def numbers_among(values: Sequence[str | None]) -> list[float]:
    return sorted({float(value) for value in values if value is not None})


def _fewest_ids(candidate: Candidate) -> int:
    """Return how many values a column needs to count as ids.

    A small table needs more, since embeddings would overfit.
    """
    if candidate.is_named_like_a_key:
        return RANK_BINS + 1
    return 40 if candidate.rows >= _MANY_ROWS else 200


def _had_ids(candidate: Candidate) -> bool:
    return candidate.earlier is not None and bool(candidate.earlier.embedded_names)


def _are_ids(candidate: Candidate, census: Census) -> bool:
    if _had_ids(candidate):
        return True
    # In a large table, amounts repeat too. Only its name tells that a column of very many values holds ids.
    counted = None if candidate.is_named_like_a_key else LISTED_VALUES + 1
    if census.distinct <= _fewest_ids(candidate) or not do_repeat(census, candidate.rows, counted):
        return False
    is_doubtful = candidate.rows < _MANY_ROWS and not candidate.is_named_like_a_key
    return not is_doubtful or candidate.rows >= _ROWS_FOR_DOUBTFUL_ID * census.distinct


def _may_be_ids(candidate: Candidate, facts: Row) -> bool:
    if candidate.column.is_amount:
        return False
    if not (facts["count"] and facts["whole"]) or not -_LARGEST_ID < facts["low"] <= facts["high"] < _LARGEST_ID:
        return False
    if _had_ids(candidate):
        return True
    is_worth_counting = candidate.is_named_like_a_key or candidate.peers <= _MOST_COLUMNS_WITH_IDS
    return bool(is_worth_counting and facts["high"] - facts["low"] >= _fewest_ids(candidate))


KIND: RankedKind[Ranked] = RankedKind()
