"""Noticing categories that a model has not met, as when a second file spells them another way."""

from __future__ import annotations

from pgkeras.db import catalog
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.engine.packing.rows import category_sql
from pgkeras.spec.encoding import Category, Encoding

_SAMPLE_ROWS = 1000


def note_unseen_categories(session: Session, encoding: Encoding, relation: Relation) -> None:
    """Looks at the first rows only, so that a large table is still read once."""
    features = [each for each in encoding.features if isinstance(each, Category) and not each.has_other]
    if not features:
        return
    columns = catalog.columns(session, relation)
    texts, examples = [], []
    for i, feature in enumerate(features):
        known = ", ".join(literal(value) for value in feature.values if value is not None)
        texts.append(f"{category_sql(feature, catalog.pick(columns, feature.name, relation))} AS text{i}")
        examples.append(f"left(min(CASE WHEN text{i} <> ALL(ARRAY[{known}]::text[]) THEN text{i} END), 60) AS new{i}")
    sample = f"SELECT {', '.join(texts)} FROM {relation.sql} LIMIT {_SAMPLE_ROWS}"
    row = session.rows(f"SELECT {', '.join(examples)} FROM ({sample}) first_rows")[0]
    for i, feature in enumerate(features):
        if (example := row[f"new{i}"]) is not None:
            session.notice(f"column \"{feature.name}\" has values that training never saw, such as '{example}'")
