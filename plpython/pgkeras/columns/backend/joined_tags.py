"""Telling tags that are joined in one text from names, addresses, sentences and numbers, and counting tags."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pgkeras import limits
from pgkeras.db.catalog import Column
from pgkeras.db.names import literal
from pgkeras.db.session import Session
from pgkeras.spec import tags
from pgkeras.spec.spellings import SPACES, normal_form

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source

_MOST_SAMPLED = 2000
_LEAST_SHARE_OF_LISTS = 0.1
_MOST_WORDS = 3.5
_LEAST_SHARE_THAT_MOVES = 0.6
_NUMBER = re.compile(r"\W{0,3}\d[\d.' ]*(,\d+|(,\d{2,3})*,\d{3}(\.\d+)?)?[^\d,]{0,8}")
"""This matches a number with a decimal comma or with thousands marks, and perhaps a currency or a unit."""


def separator_of(values: Sequence[str | None]) -> str | None:
    """Return the separator if a column's distinct values are sets of tags. It ends in a space if they write it so."""
    texts = [value for value in values if value and len(value) <= limits.MAX_LABEL_CHARACTERS]
    texts = texts[:: len(texts) // _MOST_SAMPLED + 1]
    for separator in tags.SEPARATORS:
        if 0 < sum(separator in text for text in texts) >= _LEAST_SHARE_OF_LISTS * len(texts):
            if separator == "," and 0.95 * len(texts) <= sum(bool(_NUMBER.fullmatch(text)) for text in texts):
                return None
            if separator == tags.BETWEEN_HASHTAGS and 0.95 * len(texts) > sum(map(_is_hashtags, texts)):
                return None
            lists = {tuple(map(normal_form, tags.split(text, separator))) for text in texts} - {()}
            if _are_sets(lists, separator):
                spaced, every = (sum(text.count(each) for text in texts) for each in (separator + " ", separator))
                return separator + " " * (2 * spaced > every and " " not in separator)
    return None


def tags_sql(column: Column, separator: str) -> str:
    """Return SQL for a row's tags as text[]. A text is split as `tags.split` does it."""
    if column.is_array:
        return f'({column.sql}::text[] COLLATE "C")'
    text = f"""btrim(translate({column.sql}::text COLLATE "C", {literal(tags.LIST_MARKS)}, ''), {literal(SPACES)})"""
    pattern = f"[{SPACES}]*{re.escape(tags.bare(separator))}[{SPACES}]*"
    return f"array_remove(regexp_split_to_array({text}, {literal(pattern)}), '')"


def count_tags(session: Session, source: Source, column: Column, separator: str, most: int) -> dict[str, int]:
    """Count the occurrences of the `most` commonest tags. A tag that is too long keeps one character too many."""
    each_list = f"SELECT {tags_sql(column, separator)} AS tags, 1 AS repeats {source.labelled}"
    if not column.is_array:  # Splitting is slow, so a text that repeats is split once.
        texts = f"""SELECT {column.sql}::text COLLATE "C" AS list, count(*) AS repeats {source.labelled} GROUP BY 1"""
        split = tags_sql(replace(column, expression="list"), separator)
        each_list = f"SELECT {split} AS tags, repeats FROM ({texts}) texts"
    rows = session.rows(
        f"""SELECT tag, total FROM (
                SELECT left(tag, {limits.MAX_LABEL_CHARACTERS + 1}) AS tag, sum(repeats)::bigint AS total
                FROM (SELECT unnest(tags) AS tag, repeats FROM ({each_list}) lists) tags
                WHERE tag IS NOT NULL GROUP BY 1
            ) counted ORDER BY total DESC, convert_to(tag, 'UTF8') LIMIT {most}"""
    )
    return {row["tag"]: row["total"] for row in rows}


def _is_hashtags(text: str) -> bool:
    return all(word.startswith("#") for word in text.split())


def _are_sets(lists: set[tuple[str, ...]], separator: str) -> bool:
    """Return whether the lists are sets of tags, which are short, recur in different lists and have no fixed place.

    The parts of a name or an address keep their distance from its start or from its end. Sentences have long parts.
    """
    counts = Counter(tag for each in lists for tag in each)
    total, lengths = sum(counts.values()), {*map(len, lists)}
    if 2 * len(counts) > total or max(lengths, default=1) == 1 or (lengths == {2} and separator == ","):
        return False
    if sum(len(tag.split()) * count for tag, count in counts.items()) > _MOST_WORDS * total:
        return False
    if len(lengths) == 1 and not any(map(str.isalpha, "".join(counts))):
        return False  # These are the coordinates of points, or other vectors.
    from_start: defaultdict[str, set[int]] = defaultdict(set)
    from_end: defaultdict[str, set[int]] = defaultdict(set)
    for each in lists:
        for place, tag in enumerate(each):
            from_start[tag].add(place)
            from_end[tag].add(len(each) - place)
    recurring = {tag: count for tag, count in counts.items() if count > 1}
    moving = [tag for tag in recurring if (tag,) in lists or min(len(from_start[tag]), len(from_end[tag])) > 1]
    return sum(counts[tag] for tag in moving) >= _LEAST_SHARE_THAT_MOVES * sum(recurring.values())
