"""Noticing categories that a model has not met, as when a second file spells them another way."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras.columns.backend.kinds import kind_of
from pgkeras.columns.spec import Part
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.packing.rows import part_columns
from pgkeras.engine.survey.targets import plural
from pgkeras.spec.encoding import Encoding


def note_unseen_categories(session: Session, encoding: Encoding, parts: Sequence[Part], relation: Relation) -> None:
    """Count the rows with such values in one scan. A model without categories needs none."""
    unseen_texts = {}
    for part, column in zip(parts, part_columns(session, encoding, parts, relation)):
        if condition := kind_of(part).unseen_sql(session, part, column):
            unseen_texts[part.name] = f'CASE WHEN {condition} THEN substr({column.sql}::text, 1, 60) COLLATE "C" END'
    if not unseen_texts or dialect(session).may_stream(session, relation):
        return
    texts = ", ".join(f"{sql} AS text{number}" for number, sql in enumerate(unseen_texts.values()))
    facts = ", ".join(f"count(text{n}) AS total{n}, min(text{n}) AS example{n}" for n in range(len(unseen_texts)))
    (row,) = session.rows(f"SELECT {facts} FROM (SELECT {texts} FROM {relation.sql} OFFSET 0) unseen")
    for number, name in enumerate(unseen_texts):
        if total := row[f"total{number}"]:
            session.notice(
                f"column \"{name}\" has values that training never saw, such as '{row[f'example{number}']}', "
                f"in {plural(total, 'row')}"
            )
