"""Finding the pairs of text columns whose similarity predicts the target."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

from pgkeras import limits
from pgkeras.columns.backend import association, fields
from pgkeras.columns.backend.kinds import Candidate, FeatureKind, Verdict
from pgkeras.columns.match.spec import Match, similarities
from pgkeras.columns.spec import Feature
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.hashing import hash_sql
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.survey.scans import FEW_VALUES, REPEATS, Census, start_sql
from pgkeras.engine.survey.source import Source
from pgkeras.sources.readings.backend.finding import unused_name
from pgkeras.sources.readings.spec import Reading, Verbatim

_MOST_COLUMNS = 8
_MOST_MATCHES = 8
_SAMPLE_ROWS = 1000
_SAMPLE_CHARACTERS = 500
_THRESHOLDS = (0.25, 0.5, 0.75, 0.95)
_LEAST_SHARED_VOCABULARY = 0.3


class MatchKind(FeatureKind[Match]):
    def takes(self, candidate: Candidate) -> bool:
        """Take no column, since a match needs two. `find_matches` makes these features."""
        return False

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        return Verdict(Match(candidate.column.name))

    def field_sql(self, session: Session, part: Match, column: Column) -> str:
        return fields.varying_field(session, column.sql, 2 * limits.MAX_TEXT_CHARACTERS + 1)

    def check_type(self, part: Match, column: Column, relation: Relation) -> None:
        fields.require_text(column, relation)


def find_matches(
    session: Session, source: Source, columns: Sequence[Column], features: Sequence[Feature]
) -> list[tuple[Match, Reading]]:
    """Find the pairs of columns to compare.

    A column that is no feature, such as one of unique names, may still be half of a match.
    """
    categories = {each.name: each.texts for each in features if each.IS_CATEGORICAL}
    varied = [each for each in columns if each.name not in categories or len(categories[each.name]) > FEW_VALUES]
    texts = [each for each in varied if catalog.is_text(each) and each.readable and not each.in_primary_key]
    pairs = [pair for pair in itertools.combinations(texts[:_MOST_COLUMNS], 2) if _may_match(pair, categories)]
    if not pairs:
        return []
    used = [*dict.fromkeys(itertools.chain(*pairs))]
    rows = _sample(session, source, used)
    taken = {*catalog.column_names(session, source.relation), *(each.name for each in features)}
    found: list[tuple[Match, Reading]] = []
    for first, second in pairs:
        keys = f"text{used.index(first)}", f"text{used.index(second)}"
        bins = {(row[keys[0]], row[keys[1]]): row["bins"] for row in rows}  # Repeats of a pair are no new evidence.
        scores = [max(similarities(*pair)[1:5]) for pair in bins]
        if len(found) < _MOST_MATCHES and _predict_target(scores, [*bins.values()], len(pairs)):
            name = unused_name(f"{first.name} ~ {second.name}", taken)
            session.notice(f'the feature "{name}" tells how well "{first.name}" and "{second.name}" match')
            found.append((Match(name), Reading(name, first.name, Verbatim(), paired_with=second.name)))
    return found


def _may_match(pair: Sequence[Column], categories: dict[str, Sequence[str | None]]) -> bool:
    """Return whether the pair is worth testing.

    Two columns of categories must have words in common. That spares a tidy table the sample's scan.
    """
    if not all(column.name in categories for column in pair):
        return True
    first, second = (" ".join(filter(None, categories[column.name][:_SAMPLE_ROWS])) for column in pair)
    return similarities(first, second)[3] >= _LEAST_SHARED_VOCABULARY


def _sample(session: Session, source: Source, columns: Sequence[Column]) -> list[Row]:
    """Return the starts of the texts and the target's bins, for rows that are chosen by their hash."""
    starts = [start_sql(f"coalesce({each.sql}::text, '') COLLATE \"C\"", _SAMPLE_CHARACTERS) for each in columns]
    digest = hash_sql(session, f"{session.internal('utf8')}({' || '.join(starts)})")
    listed = ", ".join(f"{sql} AS text{number}" for number, sql in enumerate(starts))
    bins = ", ".join(association.bin_sqls(session, source, [source.target]))
    return session.rows(
        f"""SELECT {digest} COLLATE "C" AS digest, {listed}, ARRAY[{bins}] AS bins {source.labelled}
            ORDER BY digest, bins LIMIT {_SAMPLE_ROWS}"""
    )


def _predict_target(scores: Sequence[float], bins: Sequence[Sequence[int]], pairs: int) -> bool:
    for variable, threshold in itertools.product(zip(*bins), _THRESHOLDS):
        alike = Counter(number for number, score in zip(variable, scores) if score >= threshold)
        others = Counter(variable) - alike
        is_split = min(sum(alike.values()), sum(others.values())) >= REPEATS
        if is_split and association.compare(alike, others).is_significant(pairs * len(_THRESHOLDS) * len(bins[0])):
            return True
    return False


KIND = MatchKind()
