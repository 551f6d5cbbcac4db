"""Merging the spellings of a category or a label, and finding a value in SQL however it is spelt."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pgkeras.columns.backend import association, fields
from pgkeras.columns.backend.association import Bins
from pgkeras.columns.spec import UNKNOWN
from pgkeras.db.catalog import Column
from pgkeras.db.names import literal
from pgkeras.db.session import Session
from pgkeras.engine.survey.source import Source
from pgkeras.errors import excerpt
from pgkeras.spec.spellings import SPACES, Spellings, normal_form

EXACT = "exact"
"""This word in the argument `encoding` keeps all spellings apart."""
MOST_SPELLINGS = 20_000
"""A fit counts this many spellings of a target's labels."""

_MOST_TESTED_VALUES = 1000
_LEAST_ROWS = 5
_LEAST_DISTANCE_OF_LABELS = 0.3
"""Two spellings are different labels only if some feature's distributions are this far apart."""
_LONGEST_CODE = 2

_Table = dict[str, Bins]


@dataclass(frozen=True)
class Merged:
    counts: dict[str, int]
    """This has the rows of each value, under its commonest spelling. The commonest value comes first."""
    variants: list[str] = field(default_factory=list)
    """These are the other spellings that occur."""
    merges_spellings: bool = False


def has_variants(texts: Sequence[str | None]) -> bool:
    present = [text for text in texts if text is not None]
    return len(set(map(normal_form, present))) < len(present)


def merge(session: Session, source: Source, column: Column, text_sql: str, counts: Mapping[str, int]) -> Merged:
    """Merge the texts that have one normal form, unless the rows show that they differ.

    The spellings of a feature differ if the target does, and those of the target if the features do.
    """
    by_form: dict[str, list[str]] = {}
    for text in _commonest_first(counts):
        by_form.setdefault(normal_form(text), []).append(text)
    groups = [*by_form.values()]
    tested = [group for group in groups if len(group) > 1][:_MOST_TESTED_VALUES]
    if not tested:
        return Merged(_commonest_first(counts), merges_spellings=True)
    if column.name == source.target.name:
        tables, least_distance = _tables_of_labels(session, source, text_sql, groups), _LEAST_DISTANCE_OF_LABELS
    else:
        texts = [text for group in tested for text in group]
        tables, least_distance = association.contingency_tables(session, source, text_sql, texts, [source.target]), 0
    tests = len(tables) * sum(len(group) - 1 for group in tested)

    def differ(first: str, second: str) -> bool:
        return counts[second] >= _LEAST_ROWS and any(
            association.compare(table[first], table[second]).is_significant(tests)
            and association.distance(table[first], table[second]) >= least_distance
            for table in tables
        )

    values = [group[0] for group in groups]
    alike: list[tuple[str, str]] = []
    for first, *others in tested:
        kept = [first]
        for text in others:
            position = Spellings(kept).position(text)
            if position is None or differ(kept[position], text):
                kept.append(text)
            else:
                alike.append((kept[position], text))
        values += kept[1:]
    if not least_distance and _differ_together(tables, alike):
        session.notice(f'the spellings in column "{column.name}" are kept apart, since the target differs with them')
        return Merged(_commonest_first(counts))
    return _merged(session, column, counts, values)


def position_sql(session: Session, text_sql: str, values: Sequence[str | None]) -> str:
    """Return SQL for `Spellings.position`, or UNKNOWN. Only an unfamiliar text beyond ASCII reaches Python."""
    spellings, trimmed = Spellings(values), f"btrim({text_sql}, {literal(SPACES)})"
    in_python = f"({session.internal('normal_key')}({session.internal('utf8')}({text_sql}))).value"
    key = f"CASE WHEN {text_sql} ~ E'[^\\\\x01-\\\\x7f]' THEN {in_python} ELSE lower({trimmed}) END"
    searches = [fields.position_of_text(text_sql, values), fields.position_by_key(key, spellings.by_key)]
    if spellings.by_trimmed:
        searches.append(fields.position_by_key(trimmed, spellings.by_trimmed))
    return f"coalesce({', '.join(f'nullif({each}, {UNKNOWN})' for each in searches)}, {UNKNOWN})"


def flags_sql(session: Session, texts_sql: str, values: Sequence[str], merges_spellings: bool) -> str:
    """Return SQL for a byte for each value, which is 1 if an array has it, and a last byte for any other text."""
    listed = literal(json.dumps(values))
    texts = f"{session.internal('utf8')}(array_to_json({texts_sql})::text)"
    return f"({session.internal('spelt_flags')}({texts}, {listed}, {merges_spellings})).bytes"


def all_known_sql(texts_sql: str, values: Sequence[str]) -> str:
    """Return a condition that an array has only these values, in these very spellings, and no NULL."""
    return f"({texts_sql} <@ ARRAY[{', '.join(map(literal, values))}]::text[])"


def has_unknown_sql(session: Session, texts_sql: str, values: Sequence[str], merges_spellings: bool) -> str:
    """Return a condition that an array has a text that is none of the values."""
    is_other = f"get_byte({flags_sql(session, texts_sql, values, merges_spellings)}, {len(values)}) = 1"
    return f"CASE WHEN NOT {all_known_sql(texts_sql, values)} THEN {is_other} END"


def _commonest_first(counts: Mapping[str, int]) -> dict[str, int]:
    return {text: counts[text] for text in sorted(counts, key=lambda text: (-counts[text], text))}


def _tables_of_labels(session: Session, source: Source, text_sql: str, groups: Sequence[list[str]]) -> list[_Table]:
    """Return the tables of the features that may tell two spellings of a label apart.

    A form or an office often has its own way to write every word. Its column then predicts the spelling of several
    labels, but not which label a row has, and is no evidence. In codes such as `a` and `A`, case is rarely a habit.
    """
    features = [column for column in source.features if column.type_class != "time" and not column.in_primary_key]
    texts = [text for group in groups for text in group]
    tables = association.contingency_tables(session, source, text_sql, texts, features)
    varied = [group for group in groups if len(group) > 1]
    if len(varied) == 1 or all(len(normal_form(group[0])) <= _LONGEST_CODE for group in varied):
        return tables

    def tells_labels_apart(table: _Table) -> bool:
        first, *others = (association.added(table[text] for text in group) for group in groups)
        return any(
            association.distance(first, other) >= _LEAST_DISTANCE_OF_LABELS
            and association.compare(first, other).is_significant(len(others))
            for other in others
        )

    return [*filter(tells_labels_apart, tables)]


def _differ_together(tables: Sequence[_Table], pairs: Sequence[tuple[str, str]]) -> bool:
    """Test all the pairs together, since case-sensitive ids have too few rows each to show a difference."""
    return len(pairs) > _LEAST_ROWS and any(
        association.pooled([association.compare(table[a], table[b]) for a, b in pairs]).is_significant(len(tables))
        for table in tables
    )


def _merged(session: Session, column: Column, counts: Mapping[str, int], values: list[str]) -> Merged:
    spellings = Spellings(values)
    totals: Counter[str] = Counter()
    variants: dict[str, str] = {}
    for text, rows in _commonest_first(counts).items():
        position = spellings.position(text)
        value = text if position is None else values[position]
        totals[value] += rows
        if value != text:
            variants[text] = value
    for text, value in list(variants.items())[:1]:
        session.notice(
            f'column "{column.name}" has values that differ only in case, outer spaces or Unicode form; '
            f"they are merged, so '{excerpt(text)}' counts as '{excerpt(value)}'"
        )
    return Merged(_commonest_first(totals), sorted(variants), merges_spellings=True)
