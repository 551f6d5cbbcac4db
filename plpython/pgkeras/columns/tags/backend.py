"""Arrays of tags or ids, and texts in which tags are joined."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from pgkeras import limits
from pgkeras.columns.array.backend import KIND as ARRAY_KIND
from pgkeras.columns.backend import fields, joined_tags, spellings
from pgkeras.columns.backend.kinds import CONSTANT, NO_TEXT, Candidate, FeatureKind, Report, Verdict
from pgkeras.columns.category.backend import embeddings_request, is_usable, least_rows, rarer_than
from pgkeras.columns.tags.spec import ELEMENT_MARK, MOST_CHARACTERS, Tags
from pgkeras.db import catalog
from pgkeras.db.catalog import Column, is_text
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Row, Session
from pgkeras.engine.survey.scans import REPEATS, Census, CensusRequest, start_sql
from pgkeras.spec.spellings import Spellings
from pgkeras.spec.tags import BETWEEN_HASHTAGS, SEPARATORS

_WORD = "tags"
_MOST_INPUTS = 1000
"""A network that the user gave has an input for each of this many tags."""
_MOST_SLOTS = 512
_LAST_WORD_OF_A_SET = re.compile(r"((^|[^A-Za-z])(?i:ids|keys|codes|skus|tags)|[a-z](Ids|IDs|Keys|Codes|Tags))$")
_IRREGULAR_SHARE = 0.1
"""Up to this share of arrays with another length are mistakes in a column of vectors."""


class TagsKind(FeatureKind[Tags]):
    CHOICES = (_WORD, spellings.EXACT)
    GROWS = True

    def takes(self, candidate: Candidate) -> bool:
        """Take arrays of tags. A text that proves to hold tags is handed on by the kind `text`."""
        column = candidate.column
        if not _is_array_of_tags(column):
            return candidate.choice == _WORD and is_text(column)
        if candidate.choice:
            return True
        return candidate.for_ensemble if column.type_class == "array" else not candidate.has_stated_inputs

    def aggregates(self, candidate: Candidate) -> dict[str, str]:
        if candidate.column.type_class != "array":
            return {}
        column = candidate.column.sql
        return {"shortest": f"min(cardinality({column}))", "longest": f"max(cardinality({column}))"}

    def census(self, session: Session, candidate: Candidate, facts: Row) -> CensusRequest | None:
        column = candidate.column
        if not column.is_array:
            return CensusRequest(start_sql(f"{column.sql}::text"), _MOST_INPUTS)
        if facts.get("shortest") == facts.get("longest"):
            return None
        shape = f"CASE WHEN array_ndims({column.sql}) > 1 THEN 'matrix' ELSE cardinality({column.sql})::text END"
        return CensusRequest(shape, limits.MAX_CATEGORIES)

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        column = candidate.column
        if column.type_class == "array" and not (candidate.choice or _are_ids(candidate, census)):
            return ARRAY_KIND.propose(session, candidate, facts, census)
        signs = {mark: " #" if mark == BETWEEN_HASHTAGS else mark for mark in (",", *SEPARATORS[::-1])}
        commonest = max(signs, key=lambda mark: sum(signs[mark] in (text or "") for text in census.counts))
        return self.verdict(session, candidate, commonest)

    def verdict(self, session: Session, candidate: Candidate, separator: str) -> Verdict:
        column, source = candidate.column, candidate.source
        items = joined_tags.tags_sql(column, separator)
        most = embeddings_request(items, candidate).most_repeated - 1 if candidate.for_ensemble else _MOST_INPUTS
        counts = joined_tags.count_tags(session, source, column, separator, 2 * most)
        merged = spellings.Merged({tag: rows for tag, rows in counts.items() if tag and is_usable(tag)})
        if column.base in (*catalog.TEXT_TYPES, "citext") and candidate.choice != spellings.EXACT:
            merged = spellings.merge(session, source, column, f"unnest({items})", merged.counts)
        least = least_rows(len(merged.counts))
        kept = [tag for tag, rows in merged.counts.items() if rows >= least][:most]
        if not kept:
            return Verdict(None, "made of tags that hardly repeat" if merged.counts else NO_TEXT)
        feature = Tags(column.name, kept, separator, 0, merged.merges_spellings, len(kept) < len(merged.counts))
        if candidate.for_ensemble and len(kept) > limits.MAX_CATEGORIES:
            longest = session.value(f"SELECT max(cardinality({items})) {source.labelled}")
            feature.slots = min(len(kept), _MOST_SLOTS, 2 * longest)
        if not (column.is_array or candidate.choice):
            session.notice(f"column \"{column.name}\" is read as a set of tags, joined by '{separator}'")
        is_constant = set(merged.counts.values()) == {candidate.rows}
        return Verdict(feature, CONSTANT if is_constant else None)

    def choice_for(self, part: Tags) -> str:
        return _WORD

    def grown(self, session: Session, candidate: Candidate, part: Tags, facts: Row, census: Census) -> Tags:
        choice = _WORD if part.merges_spellings else spellings.EXACT
        proposed = self.verdict(session, replace(candidate, choice=choice), part.separator).feature
        if not isinstance(proposed, Tags):
            return part
        known = Spellings(part.tags)
        find = known.position if part.merges_spellings else known.exact.get
        new = [tag for tag in proposed.tags if find(tag) is None]
        slots = max(part.slots, proposed.slots)
        tags = [*part.tags, *new][: limits.MAX_EMBEDDINGS if slots else _MOST_INPUTS]
        return replace(part, tags=tags, slots=slots, has_other=part.has_other or proposed.has_other) if new else part

    def remeasured(self, part: Tags, measured: Tags) -> Tags:
        return replace(part, untrained=sorted({*part.untrained} & {*measured.untrained}))

    def field_sql(self, session: Session, part: Tags, column: Column) -> str:
        if not column.is_array:
            return fields.varying_field(session, f"{column.sql}::text", MOST_CHARACTERS)
        mark = literal(ELEMENT_MARK)
        elements = f"{mark} || nullif(array_to_string({column.sql}::text[], {mark}), '')"
        return fields.varying_field(session, elements, MOST_CHARACTERS)

    def check_type(self, part: Tags, column: Column, relation: Relation) -> None:
        if not _is_array_of_tags(column):
            fields.require_text(column, relation)

    def with_statistics(self, session: Session, part: Tags, reports: Sequence[Report]) -> Tags:
        return replace(part, untrained=rarer_than(1, reports))

    def unseen_sql(self, session: Session, part: Tags, column: Column) -> str | None:
        if part.has_other or part.slots:
            return None
        items = joined_tags.tags_sql(column, part.separator)
        return spellings.has_unknown_sql(session, items, part.tags, part.merges_spellings)


def _is_array_of_tags(column: Column) -> bool:
    return column.is_array and (column.base in (*catalog.INTEGER_TYPES, "uuid") or column.has_names)


def _are_ids(candidate: Candidate, lengths: Census) -> bool:
    """Return whether an array of integers holds ids.

    It is a vector unless its name says otherwise or its length varies.
    """
    if _LAST_WORD_OF_A_SET.search(candidate.column.name):
        return True
    rows = [count for length, count in lengths.counts.items() if length is not None]
    others = sum(rows[1:])
    return "matrix" not in lengths.counts and others >= max(REPEATS, _IRREGULAR_SHARE * sum(rows))


KIND = TagsKind()
