"""Noticing categories that a model has not met, as when a second file spells them another way."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras.columns.backend.kinds import kind_of
from pgkeras.columns.spec import Part
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.packing.rows import part_columns
from pgkeras.spec.encoding import Encoding

_SAMPLE_ROWS = 1000


def note_unseen_categories(session: Session, encoding: Encoding, parts: Sequence[Part], relation: Relation) -> None:
    """Looks at the first rows only, so that a large table is still read once."""
    unseen_texts = {}
    for part, column in zip(parts, part_columns(session, encoding, parts, relation)):
        if condition := kind_of(part).unseen_sql(part, column):
            unseen_texts[part.name] = f'CASE WHEN {condition} THEN substr({column.sql}::text, 1, 60) COLLATE "C" END'
    if not unseen_texts or dialect(session).may_stream(session, relation):
        return
    texts = ", ".join(f"{sql} AS text{number}" for number, sql in enumerate(unseen_texts.values()))
    examples = ", ".join(f"min(text{number}) AS new{number}" for number in range(len(unseen_texts)))
    row = session.rows(f"SELECT {examples} FROM (SELECT {texts} FROM {relation.sql} LIMIT {_SAMPLE_ROWS}) first_rows")[
        0
    ]
    for number, name in enumerate(unseen_texts):
        if (example := row[f"new{number}"]) is not None:
            session.notice(f"column \"{name}\" has values that training never saw, such as '{example}'")
