"""Whether rows with different texts also differ in other columns, by Pearson's chi-squared test."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pgkeras.columns.backend import fields
from pgkeras.db.catalog import Column
from pgkeras.db.session import Session
from pgkeras.db.spelling import label_sql, number_sql
from pgkeras.engine.survey import scans

if TYPE_CHECKING:
    from pgkeras.engine.survey.source import Source

Bins = Counter[int]
"""This counts the rows in each bin of one variable."""

_QUANTILES = [0.2, 0.4, 0.6, 0.8]
_MOST_CATEGORIES = 20
_ARRAY_ELEMENTS = 8
_MOST_VARIABLES = 32
_FALSE_ALARMS = 0.001


class Statistic(NamedTuple):
    chi_squared: float
    degrees: int

    def is_significant(self, tests: int) -> bool:
        """Apply Bonferroni's correction for this many tests, with the approximation of Wilson and Hilferty."""
        if not self.degrees:
            return False
        variance = 2 / (9 * self.degrees)
        score = ((self.chi_squared / self.degrees) ** (1 / 3) - 1 + variance) / math.sqrt(variance)
        return bool(math.erfc(score / math.sqrt(2)) / 2 < _FALSE_ALARMS / tests)


def compare(first: Bins, second: Bins) -> Statistic:
    """Test whether two groups of rows have the same distribution.

    In sparse tables Pearson's statistic and the likelihood ratio each overstate in their own way, so the lesser counts.
    """
    both = first + second
    rows, pearson, ratio = sum(both.values()), 0.0, 0.0
    if not first or not second:
        return Statistic(0, 0)
    for group in first, second:
        share = sum(group.values()) / rows
        for number, total in sorted(both.items()):
            found, expected = group[number], share * total
            pearson += (found - expected) ** 2 / expected
            ratio += 2 * found * math.log(found / expected) if found else 0
    return Statistic(max(0, min(pearson * (rows - 1) / rows, ratio)), len(both) - 1)


def pooled(statistics: Sequence[Statistic]) -> Statistic:
    return Statistic(sum(each.chi_squared for each in statistics), sum(each.degrees for each in statistics))


def distance(first: Bins, second: Bins) -> float:
    """Return the total variation distance, which is 0 for equal distributions and 1 for disjoint ones."""
    sizes = sum(first.values()) or 1, sum(second.values()) or 1
    return sum(abs(first[number] / sizes[0] - second[number] / sizes[1]) for number in sorted({*first, *second})) / 2


def added(groups: Iterable[Bins]) -> Bins:
    total: Bins = Counter()
    for group in groups:
        total.update(group)
    return total


def contingency_tables(
    session: Session, source: Source, text_sql: str, texts: Sequence[str], columns: Sequence[Column]
) -> list[dict[str, Bins]]:
    """Return a table for each variable in `columns`, with the bins of the rows that have each of the texts.

    `text_sql` may return a set, such as the tags of a row.
    """
    bins = bin_sqls(session, source, columns)
    if not bins:
        return []
    rows = session.rows(
        f"""SELECT place, variable, bin, count(*) AS total FROM (
                SELECT place, generate_series(1, {len(bins)}) AS variable, unnest(bins) AS bin FROM (
                    SELECT {fields.position_of_text('value COLLATE "C"', texts)} AS place, bins FROM (
                        SELECT {text_sql} AS value, ARRAY[{", ".join(bins)}] AS bins {source.labelled} OFFSET 0
                    ) cells OFFSET 0
                ) placed WHERE place >= 0
            ) binned GROUP BY 1, 2, 3"""
    )
    tables: list[dict[str, Bins]] = [{text: Counter() for text in texts} for _ in bins]
    for row in rows:
        tables[row["variable"] - 1][texts[row["place"]]][row["bin"]] = row["total"]
    return tables


def bin_sqls(session: Session, source: Source, columns: Sequence[Column]) -> list[str]:
    """Return SQL for each column's bin.

    A number's bins lie between its quantiles. Any other column has a bin for each of its commonest values.
    """
    numbers = [sql for column in columns for sql in _number_sqls(column)][:_MOST_VARIABLES]
    others = [column for column in columns if not _number_sqls(column)][:_MOST_VARIABLES]
    quantiles = f"percentile_disc(ARRAY{_QUANTILES}::float8[]) WITHIN GROUP"
    facts = scans.aggregate(session, source, {sql: {"cuts": f"{quantiles} (ORDER BY {sql})"} for sql in numbers})
    bins = []
    for sql in numbers:
        cuts = enumerate(facts[sql]["cuts"] or [])
        cases = "".join(f" WHEN {sql} <= '{cut!r}'::float8 THEN {number}" for number, cut in cuts)
        bins.append(f"CASE WHEN {sql} IS NULL THEN -1{cases} ELSE {len(_QUANTILES)} END")
    requests = {each.name: scans.CensusRequest(scans.start_sql(label_sql(each)), _MOST_CATEGORIES) for each in others}
    for name, census in scans.take_census(session, source, requests).items():
        bins.append(fields.position_of_text(requests[name].text_sql, [*census.counts]))
    return bins


def _number_sqls(column: Column) -> list[str]:
    """Return SQL for the column's numbers. An array gives a few elements, which are spread over its first two axes."""
    if column.type_class != "array":
        return [number_sql(column)] if column.type_class in ("number", "time") else []
    items = f"({fields.doubles_sql(column)})"

    def index(axis: int, step: int) -> str:
        offset = f"array_length({items}, {axis}) * {2 * (step % _ARRAY_ELEMENTS) + 1} / {2 * _ARRAY_ELEMENTS}"
        return f"[array_lower({items}, {axis}) + {offset}]"

    steps = range(_ARRAY_ELEMENTS)
    return [f"coalesce({items}{index(1, step)}, {items}{index(1, step)}{index(2, 3 * step + 2)})" for step in steps]
