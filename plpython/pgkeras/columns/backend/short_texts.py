"""Whether texts of a word or two are worth reading, although they are too short to pass for sentences."""

from __future__ import annotations

import re
from collections import defaultdict

from pgkeras.columns.backend import association
from pgkeras.db.session import Session
from pgkeras.engine.survey.scans import Census
from pgkeras.engine.survey.source import Source
from pgkeras.spec.spellings import normal_form
from pgkeras.spec.words import EMOJI, UNSPACED

_WORD = re.compile(rf"[{UNSPACED}{EMOJI}]|(?<![^\W_])[^\W\d_]{{2,}}(?![^\W_])")
"""Letters between digits are no words, so hashes and most ids have none."""
_AFFIX = 3
_MOST_TEXTS = 4000
_MOST_TERMS = 200
_LEAST_TEXTS = 5


def predict_target(session: Session, source: Source, text_sql: str, census: Census) -> bool:
    """Return whether the target depends on the words that the texts share, or on those words' starts and ends."""
    texts = [text for text in census.counts if text]
    texts = texts[:: len(texts) // _MOST_TEXTS + 1]
    having: defaultdict[str, set[str]] = defaultdict(set)
    for text in texts:
        for word in _WORD.findall(normal_form(text)):
            for term in (word, f"{word[:_AFFIX]}-", f"-{word[-_AFFIX:]}"):
                having[term].add(text)
    shared = {frozenset(each) for each in having.values() if _LEAST_TEXTS <= len(each) <= len(texts) - _LEAST_TEXTS}
    groups = sorted(map(sorted, shared), key=lambda group: (-len(group), group))[:_MOST_TERMS]
    if not groups:
        return False
    tables = association.contingency_tables(session, source, text_sql, texts, [source.target])
    for table in tables:
        everyone = association.added(table.values())
        with_term = [association.added(table[text] for text in group) for group in groups]
        statistics = [association.compare(bins, everyone - bins) for bins in with_term]
        if any(each.is_significant(len(groups) * len(tables)) for each in statistics):
            return True
        if association.pooled(statistics).is_significant(len(tables) * _MOST_TERMS):
            return True
    return False
