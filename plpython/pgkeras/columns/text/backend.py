"""Columns of text. Sentences are read by their terms, and other values are handed on as categories."""

from __future__ import annotations

import base64
import heapq
import math
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from pgkeras.columns.backend import fields
from pgkeras.columns.backend.kinds import NO_TEXT, Candidate, FeatureKind, Report, Verdict
from pgkeras.columns.category.backend import KIND as CATEGORY_KIND
from pgkeras.columns.category.backend import CategoryKind
from pgkeras.columns.code.backend import KIND as CODE_KIND
from pgkeras.columns.text.spec import HASHES, MOST_TERMS, Text
from pgkeras.db.catalog import Column, is_text
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.profile import prose
from pgkeras.engine.profile.survey import Census, CensusRequest

_TERMS_FOR_CHARACTER = 3
_MOST_SLOTS = 2048
_MOST_TERM_INPUTS = 4096
_LEAST_ROWS = 2
_WORD_WEIGHT = 2
"""Words weigh more, since a text has far fewer of them than runs of characters."""


class TextKind(FeatureKind[Text]):
    CHOICES = ("text",)

    def takes(self, candidate: Candidate) -> bool:
        return is_text(candidate.column)

    def census(self, session: Session, candidate: Candidate, facts: Row) -> CensusRequest | None:
        return None if candidate.choice else _as_categories(candidate).census(session, candidate, facts)

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        column = candidate.column
        if not candidate.choice:
            if not prose.is_prose(census, candidate.rows):
                return _as_categories(candidate).propose(session, candidate, facts, census)
            if candidate.has_stated_inputs:  # The text's terms would not fit those inputs.
                verdict = CATEGORY_KIND.propose(session, candidate, facts, census)
                objection = 'free text, which a network with stated inputs reads only with the encoding "text"'
                return verdict if verdict.feature else Verdict(None, objection)
            session.notice(f'column "{column.name}" is free text, read as its words and runs of characters')
        lengths = prose.measure_lengths(session, candidate.source, column)
        if not lengths.total:
            return Verdict(None, NO_TEXT)
        size = min(MOST_TERMS, math.ceil(32 * math.sqrt(lengths.total)))  # This follows Heaps' law.
        if not candidate.for_ensemble:
            return Verdict(Text(column.name, min(size, _MOST_TERM_INPUTS)))
        return Verdict(
            Text(column.name, size, min(size, _MOST_SLOTS, math.ceil(_TERMS_FOR_CHARACTER * (lengths.long + 4))))
        )

    def field_sql(self, session: Session, part: Text, column: Column) -> str:
        return fields.text_field(session, column)

    def check_type(self, part: Text, column: Column, relation: Relation) -> None:
        fields.require_text(column, relation)

    def with_statistics(self, session: Session, part: Text, reports: Sequence[Report]) -> Text:
        counts: Counter[int] = Counter()
        for report in reports:
            for term, rows in struct.iter_unpack("<II", base64.b64decode(report["terms"])):
                counts[term] += rows
        common = (term for term, rows in counts.items() if rows >= _LEAST_ROWS)
        kept = heapq.nsmallest(part.size, common, key=lambda term: (-counts[term], term))
        texts = sum(report["texts"] for report in reports)
        weights = [(1 + math.log(texts / counts[term])) * (_WORD_WEIGHT if term >= HASHES else 1) for term in kept]
        return replace(part, hashes=_packed("I", kept), weights=_packed("f", weights))


def _as_categories(candidate: Candidate) -> CategoryKind:
    return CODE_KIND if candidate.for_ensemble else CATEGORY_KIND


def _packed(element: str, values: Sequence[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(values)}{element}", *values)).decode()


KIND = TextKind()
