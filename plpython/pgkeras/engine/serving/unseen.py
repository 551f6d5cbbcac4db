"""Noticing categories that a model has not met, as when a second file spells them another way."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras.columns.backend.kinds import kind_of
from pgkeras.columns.spec import Part
from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.packing.groups import new_combination_sql
from pgkeras.engine.packing.rows import part_columns
from pgkeras.engine.survey.targets import plural
from pgkeras.spec.encoding import Encoding


def note_unseen_categories(session: Session, encoding: Encoding, parts: Sequence[Part], relation: Relation) -> None:
    """Count the rows with such values in one scan. A model without categories needs none."""
    unseen_texts, columns = {}, part_columns(session, encoding, parts, relation)
    for part, column in zip(parts, columns):
        if condition := kind_of(part).unseen_sql(session, part, column):
            unseen_texts[f'column "{part.name}" has values'] = _example_sql(condition, column.sql)
    if condition := new_combination_sql(session, encoding, relation):
        key = f"ROW({', '.join(column.sql for column in columns[: len(encoding.group_keys)])})"
        unseen_texts["the columns of group_by have combinations"] = _example_sql(condition, key)
    if not unseen_texts or dialect(session).may_stream(session, relation):
        return
    texts = ", ".join(f"{sql} AS text{number}" for number, sql in enumerate(unseen_texts.values()))
    facts = ", ".join(f"count(text{n}) AS total{n}, min(text{n}) AS example{n}" for n in range(len(unseen_texts)))
    (row,) = session.rows(f"SELECT {facts} FROM (SELECT {texts} FROM {relation.sql} OFFSET 0) unseen")
    for number, what in enumerate(unseen_texts):
        if total := row[f"total{number}"]:
            example = row[f"example{number}"]
            session.notice(f"{what} that training never saw, such as '{example}', in {plural(total, 'row')}")


def count_new_combinations(session: Session, encoding: Encoding, relation: Relation) -> int:
    """Count the rows that are in no group of the model, although it knows each value of their keys."""
    condition = new_combination_sql(session, encoding, relation)
    if condition is None or dialect(session).may_stream(session, relation):
        return 0
    return int(session.value(f"SELECT count(*) FROM {relation.sql} WHERE {condition}"))


def _example_sql(condition: str, value_sql: str) -> str:
    return f'CASE WHEN {condition} THEN substr({value_sql}::text, 1, 60) COLLATE "C" END'
