"""Columns of text. Sentences are read by their terms, and other values are handed on as categories."""

from __future__ import annotations

import base64
import heapq
import math
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pgkeras import limits
from pgkeras.columns.backend import fields, joined_tags, short_texts
from pgkeras.columns.backend.kinds import NO_TEXT, Candidate, FeatureKind, Report, Verdict
from pgkeras.columns.category.backend import KIND as CATEGORY_KIND
from pgkeras.columns.category.backend import CategoryKind, do_repeat
from pgkeras.columns.code.backend import KIND as CODE_KIND
from pgkeras.columns.tags.backend import KIND as TAGS_KIND
from pgkeras.columns.text.spec import HASHES, MOST_TERMS, Text
from pgkeras.db.catalog import Column, is_text
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.survey import prose
from pgkeras.engine.survey.scans import FEW_VALUES, Census, CensusRequest
from pgkeras.spec import tags

_TERMS_FOR_CHARACTER = 3
_MOST_SLOTS = 2048
_MOST_TERM_INPUTS = 4096
_SHARE_OF_DOCUMENTS = 0.25
"""If this share of the texts are long, the terms are selected, since the few that matter would drown in the others."""
_MOST_SELECTED_TERMS = 8192
_DOCUMENT_SLOTS = 256
_CHANCE_SCORE, _CHANCE_SCORE_OF_A_SHARD = 6, 3
"""By chance alone, few terms score more than _CHANCE_SCORE plus _CHANCE_SCORE_OF_A_SHARD for each shard."""
_MOST_WEIGHT = 500
_SAMPLED_VALUES = 2000
_LEAST_CHARACTERS = 32_000
"""A model reads this much of a text even if its training texts were all short."""
_LEAST_ROWS = 2
_BOILERPLATE_SHARE, _LEAST_TEXTS_FOR_BOILERPLATE = 0.98, 50
"""A word that this share of the texts have belongs to a template or a footer, and would only drown the others."""
_WORD_WEIGHT = 2
"""Words weigh more, since a text has far fewer of them than runs of characters."""


class TextKind(FeatureKind[Text]):
    CHOICES = ("text",)

    def takes(self, candidate: Candidate) -> bool:
        return is_text(candidate.column)

    def census(self, session: Session, candidate: Candidate, facts: Row) -> CensusRequest | None:
        if candidate.choice:
            return None
        request = _as_categories(candidate).census(session, candidate, facts)
        text_sql = prose.census_sql(session, candidate.column, request.text_sql)
        return replace(request, text_sql=text_sql, most=max(request.most, _SAMPLED_VALUES))

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        column = candidate.column
        if not candidate.choice:
            if not candidate.has_stated_inputs and (separator := joined_tags.separator_of([*census.counts])):
                return TAGS_KIND.verdict(session, candidate, tags.bare(separator))
            if not (prose.is_prose(census, candidate.rows) or _is_short_text(session, candidate, census)):
                return _as_categories(candidate).propose(session, candidate, facts, census)
            if candidate.has_stated_inputs:  # The text's terms would not fit those inputs.
                verdict = CATEGORY_KIND.propose(session, candidate, facts, census)
                objection = 'free text, which a network with stated inputs reads only with the encoding "text"'
                return verdict if verdict.feature else Verdict(None, objection)
            session.notice(f'column "{column.name}" is free text, read as its words and runs of characters')
        lengths = prose.measure_lengths(session, candidate.source, column, limits.MAX_DOCUMENT_CHARACTERS)
        if not lengths.total:
            return Verdict(None, NO_TEXT)
        size = min(MOST_TERMS, math.ceil(32 * math.sqrt(lengths.total)))  # This follows Heaps' law.
        characters = min(limits.MAX_DOCUMENT_CHARACTERS, max(_LEAST_CHARACTERS, 4 * lengths.longest))
        text = Text(column.name, size, characters=characters, reads_documents=True)
        slots = min(_MOST_SLOTS, math.ceil(_TERMS_FOR_CHARACTER * (lengths.long + 4)))
        if lengths.documents > _SHARE_OF_DOCUMENTS * candidate.rows:
            text, slots = replace(text, size=min(size, _MOST_SELECTED_TERMS), selects_terms=True), _DOCUMENT_SLOTS
        if not candidate.for_ensemble:
            return Verdict(replace(text, size=min(size, _MOST_TERM_INPUTS)))
        return Verdict(replace(text, slots=min(size, slots)))

    def field_sql(self, session: Session, part: Text, column: Column) -> str:
        return fields.varying_field(session, f"{column.sql}::text", part.characters)

    def check_type(self, part: Text, column: Column, relation: Relation) -> None:
        fields.require_text(column, relation)

    def with_statistics(self, session: Session, part: Text, reports: Sequence[Report]) -> Text:
        counts: Counter[int] = Counter()
        for report in reports:
            for term, rows in struct.iter_unpack("<II", base64.b64decode(report["terms"])):
                counts[term] += rows
        total = sum(report["texts"] for report in reports)
        most = _BOILERPLATE_SHARE * total if total >= _LEAST_TEXTS_FOR_BOILERPLATE else total
        common = (term for term, rows in counts.items() if rows >= _LEAST_ROWS and (rows <= most or term < HASHES))
        if part.selects_terms and any((scores := _scores(reports)).values()):
            kept = heapq.nlargest(part.size, common, key=lambda term: (scores[term], term))[::-1]
            chance = _CHANCE_SCORE + _CHANCE_SCORE_OF_A_SHARD * len(reports)
            weights = [min(_MOST_WEIGHT, 1 + math.sqrt(max(0, scores[term] - chance))) for term in kept]
            return replace(part, hashes=_packed("I", kept), weights=_packed("f", weights))
        kept = heapq.nsmallest(part.size, common, key=lambda term: (-counts[term], term))
        weights = [(1 + math.log(total / counts[term])) * (_WORD_WEIGHT if term >= HASHES else 1) for term in kept]
        return replace(part, hashes=_packed("I", kept), weights=_packed("f", weights))


def _scores(reports: Sequence[Report]) -> dict[int, float]:
    """Add up each term's scores in the shards. They are all 0 if the target is constant, as an anomaly model's is."""
    scores: dict[int, float] = {}
    for report in reports:
        terms = struct.iter_unpack("<II", base64.b64decode(report["terms"]))
        for (term, _), (score,) in zip(terms, struct.iter_unpack("<f", base64.b64decode(report["scores"]))):
            scores[term] = scores.get(term, 0) + score
    return scores


def _is_short_text(session: Session, candidate: Candidate, census: Census) -> bool:
    """Return whether to read short values as text.

    Those that hardly repeat make poor categories, but their words may help.
    """
    if candidate.has_stated_inputs or census.distinct <= FEW_VALUES or do_repeat(census, candidate.rows):
        return False
    text_sql = CATEGORY_KIND.census(session, candidate, {}).text_sql
    return short_texts.predict_target(session, candidate.source, text_sql, census)


def _as_categories(candidate: Candidate) -> CategoryKind:
    return CODE_KIND if candidate.for_ensemble else CATEGORY_KIND


def _packed(element: str, values: Sequence[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(values)}{element}", *values)).decode()


KIND = TextKind()
