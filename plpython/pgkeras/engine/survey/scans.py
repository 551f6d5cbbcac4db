"""Facts about many columns at once, in a number of scans that does not grow with them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pgkeras import limits
from pgkeras.db.session import Row, Session

FEW_VALUES = 20


if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source

REPEATS = 5
"""In a column of many values, a value needs this many rows to get an embedding of its own."""
_AGGREGATES_PER_SCAN = 1600
"""A select list can have at most 1,664 entries."""


@dataclass(frozen=True)
class CensusRequest:
    text_sql: str
    """A text that may be long must be cut, as by `start_sql`."""
    most: int
    """The census lists this many of the commonest values."""
    most_repeated: int = 0
    """The list goes on to this length, for as long as the values have REPEATS rows each."""


@dataclass
class Census:
    counts: dict[str | None, int] = field(default_factory=dict)
    """These are the commonest values, NULL included. Ties go by code point, whatever the collation or the encoding."""
    distinct: int = 0
    """This is the number of distinct values, without NULL."""
    nulls: int = 0
    total: int = 0


def start_sql(text_sql: str, characters: int = limits.MAX_TEXT_CHARACTERS + 1) -> str:
    """Return SQL for as much of a text as pgkeras reads, and a character more.

    Unlike left(), substr() fetches only that.
    """
    return f"substr({text_sql}, 1, {characters})"


def aggregate(session: Session, source: Source, wanted: Mapping[str, Mapping[str, str]]) -> dict[str, Row]:
    """Return the value of each named aggregate, by the column's name."""
    items = [(column, name, sql) for column, aggregates in wanted.items() for name, sql in aggregates.items()]
    facts: dict[str, Row] = {column: {} for column in wanted}
    for start in range(0, len(items), _AGGREGATES_PER_SCAN):
        some = items[start : start + _AGGREGATES_PER_SCAN]
        select_list = ", ".join(f"{sql} AS fact{number}" for number, (_, _, sql) in enumerate(some))
        row = session.rows(f"SELECT {select_list} {source.labelled}")[0]
        for number, (column, name, _) in enumerate(some):
            facts[column][name] = row[f"fact{number}"]
    return facts


def aggregate_distinct(
    session: Session, source: Source, texts: Mapping[str, str], aggregates: Mapping[str, str]
) -> dict[str, Row]:
    """Return the named aggregates of each text's distinct `value`s. A pattern then runs once for a repeated value."""
    if not texts:
        return {}
    select_list = ", ".join(f"{sql} AS {name}" for name, sql in aggregates.items())
    rows = session.rows(f"SELECT place, {select_list} FROM {_counted_sql(source, [*texts.values()])} GROUP BY place")
    by_place = {row.pop("place"): row for row in rows}
    return {name: by_place.get(place, dict.fromkeys(aggregates)) for place, name in enumerate(texts, 1)}


def take_census(session: Session, source: Source, requests: Mapping[str, CensusRequest]) -> dict[str, Census]:
    """Return the commonest values by the column's name."""
    if not requests:
        return {}
    counted = _counted_sql(source, [request.text_sql for request in requests.values()])
    most = [request.most for request in requests.values()]
    most_repeated = [request.most_repeated for request in requests.values()]
    start = f"left(value, {limits.MAX_LABEL_CHARACTERS + 1})"
    order = f"total DESC, convert_to({start}, 'UTF8')"
    rows = session.rows(
        f"""SELECT place, {start} AS value, total, different, nulls, everything FROM (
                SELECT *,
                       row_number() OVER (PARTITION BY place ORDER BY {order}) AS rank,
                       count(value) OVER (PARTITION BY place) AS different,
                       sum(total) OVER (PARTITION BY place)::int8 AS everything,
                       max(CASE WHEN value IS NULL THEN total ELSE 0 END) OVER (PARTITION BY place) AS nulls
                FROM {counted}
            ) ranked
            WHERE rank <= (ARRAY{most})[place] OR (total >= {REPEATS} AND rank <= (ARRAY{most_repeated})[place])
            ORDER BY place, rank"""
    )
    results = [Census() for _ in requests]
    for row in rows:
        census = results[row["place"] - 1]
        census.counts[row["value"]] = row["total"]
        census.distinct, census.nulls, census.total = row["different"], row["nulls"], row["everything"]
    return dict(zip(requests, results))


def is_nearly_unique(distinct: int, rows: int) -> bool:
    return distinct > FEW_VALUES and distinct > 0.9 * rows


def _counted_sql(source: Source, texts: Sequence[str]) -> str:
    """Return a FROM item with each text's `place` from 1, each `value` of it and its `total` of rows, from one scan."""
    listed = ", ".join(f'({text}) COLLATE "C"' for text in texts)
    return f"""(SELECT place, value, count(*) AS total FROM (
            SELECT generate_series(1, {len(texts)}) AS place, unnest(ARRAY[{listed}]) AS value {source.labelled}
        ) cells GROUP BY 1, 2) counted"""
