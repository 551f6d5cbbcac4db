"""Deciding whether a text column holds numbers or dates, from all of its values."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pgkeras import errors
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.engine.profile.survey import start_sql
from pgkeras.engine.profile.texts import FEW_VALUES
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.backend import names, patterns, proposing
from pgkeras.sources.readings.backend.expressions import parsed
from pgkeras.sources.readings.backend.proposing import Shape
from pgkeras.sources.readings.spec import Format, Moment, Numeral

EXAMPLES = {
    "decimal_point": "'1.234' is a little over one, and '1,234' is over a thousand",
    "decimal_comma": "'1,234' is a little over one, and '1.234' is over a thousand",
    "day_first": "'01/02/03' is 1 February 2003",
    "month_first": "'01/02/03' is 2 January 2003",
    "year_first": "'01/02/03' is 3 February 2001",
}
"""These are the words with which `encoding` chooses a format. An error shows no real value, since it is logged."""

_MOST_SHAPES = 500
_MOST_WORDS = 5
"""A column of numbers may have this many texts without a digit, such as 'not asked' or its own heading."""


@dataclass(frozen=True)
class Finding:
    format: Format
    rows: int
    """This many rows have the format."""
    markers: int
    """This many have a usual marker of a missing value, such as NA."""
    strays: int
    """This many have neither."""
    low: float
    high: float
    is_whole: bool
    has_many_values: bool
    is_bare: bool
    """Whether every value is an integer, spelt as SQL spells it."""


class _Trial(NamedTuple):
    best: list[Finding]
    """These formats read the most rows."""
    disagree: bool
    rows_of_any: int


def may_hold_values_sql(column: Column) -> str:
    """Return an aggregate that rules out ordinary text. It does not fetch a long text."""
    text, start = f"{column.sql}::text", literal(proposing.START_OF_A_VALUE)
    return f"""bool_or(octet_length({text}) <= {patterns.MOST_CHARACTERS} AND {text} COLLATE "C" ~* {start})"""


def find_format(
    session: Session, table: Relation, column: Column, word: str | None, subject: str, may_be_time: bool
) -> Finding | None:
    """Return the column's format, or None if it is to stay text.

    `subject` names the user's column, of which this one may be a piece, and `word` is what `encoding` says of that.
    """
    values = _values_sql(table, column)
    shapes = _shapes(session, values)
    with_digits = [shape for shape in shapes if re.search("[0-9]", shape.least)]
    rows, digit_rows = (sum(shape.rows for shape in each) for each in (shapes, with_digits))
    if not with_digits or len(shapes) - len(with_digits) > _MOST_WORDS or 2 * digit_rows < rows:
        return None
    is_asked_for = word is not None and subject == column.name
    is_key = names.is_like_a_code(column.name) and not is_asked_for
    for formats in proposing.date_formats(with_digits) if may_be_time else [], proposing.number_formats(with_digits):
        formats = [each for each in formats if _word_of(each) == word] or formats
        trial = _tried(session, values, formats) if formats else None
        if trial is None or not trial.best[0].rows:
            continue
        found = trial.best[0]
        if isinstance(found.format, Numeral) and not is_asked_for:
            is_plain = not (found.format.currency or found.format.units)
            is_code = proposing.are_codes(with_digits) and not names.epoch_unit(
                column.name, found.low, found.high, rows
            )
            if (is_key and is_plain) or is_code:
                return None
        if found.strays and not (found.has_many_values or is_asked_for):
            continue  # A few values such as 1, 2 and '3 or more' are categories.
        most_strays = max(1, proposing.MOST_STRAYS * rows)
        if found.strays - (rows - digit_rows) <= most_strays:
            return _chosen(trial, with_digits, column.name, subject)
        currencies, _ = proposing.affixes(with_digits)
        if digit_rows - trial.rows_of_any <= most_strays:
            raise _mixed(column.name, subject, " and ".join(map(_word_of, formats[:2])).replace("_", " "))
        if len(currencies) > 1 and digit_rows - sum(currencies.values()) <= most_strays:
            raise _mixed(column.name, subject, "the currencies " + " and ".join([*currencies][:2]))
    return None


def _values_sql(table: Relation, column: Column) -> str:
    """Return a FROM item with each `value` that is not missing, its `total` of rows, and the rows that are not NULL."""
    text = start_sql(f"{column.sql}::text")
    return f"""(SELECT left({patterns.trimmed_sql("text")}, {patterns.MOST_CHARACTERS + 1}) AS value, total, written
        FROM (
            SELECT text, count(*) AS total, sum(count(text)) OVER () AS written
            FROM (SELECT {text} COLLATE "C" AS text FROM {table.sql}) texts GROUP BY text
        ) counted WHERE NOT {patterns.is_missing_sql("text")} OFFSET 0) different"""


def _shapes(session: Session, values: str) -> list[Shape]:
    rows = session.rows(
        f"""SELECT min(value) AS least, max(value) AS greatest, sum(total)::bigint AS rows FROM {values}
            GROUP BY translate(value, '012345678', '999999999')
            ORDER BY 3 DESC, convert_to(min(value), 'UTF8') LIMIT {_MOST_SHAPES}"""
    )
    return [Shape(**row) for row in rows]


def _tried(session: Session, values: str, formats: Sequence[Format]) -> _Trial:
    """Read every value in each of the formats, with the SQL that a model would use."""
    numbers, facts = [], []
    for place, written in enumerate(formats):
        fits, value = parsed(written, "value")
        number = f"n{place}"
        value = patterns.seconds_sql(value) if isinstance(written, Moment) else value
        numbers.append(f"CASE WHEN {fits} THEN {value} END AS {number}")
        facts += [
            f"coalesce(sum(CASE WHEN {number} IS NOT NULL THEN total END), 0)::bigint AS rows{place}",
            f"count({number}) AS different{place}, min({number}) AS low{place}, max({number}) AS high{place}",
            f"bool_and({number} = trunc({number})) AS whole{place}",
        ]
    every = ", ".join(f"n{place}" for place in range(len(formats)))
    (row,) = session.rows(
        f"""SELECT {", ".join(facts)}, sum(total)::bigint AS rows,
                   bool_or(least({every}) < greatest({every})) AS differ,
                   sum(CASE WHEN coalesce({every}) IS NOT NULL THEN total ELSE 0 END)::bigint AS rows_of_any,
                   bool_and(value ~ '^(0|-?[1-9][0-9]*)$') AS bare, max(written)::bigint AS written
            FROM (SELECT value, total, written, {", ".join(numbers)} FROM {values} OFFSET 0) read"""
    )
    most = max(row[f"rows{place}"] for place in range(len(formats)))
    best = [
        Finding(
            written,
            rows=most,
            markers=row["written"] - row["rows"],
            strays=row["rows"] - most,
            low=row[f"low{place}"],
            high=row[f"high{place}"],
            is_whole=row[f"whole{place}"],
            has_many_values=row[f"different{place}"] > FEW_VALUES,
            is_bare=row["bare"],
        )
        for place, written in enumerate(formats)
        if row[f"rows{place}"] == most
    ]
    return _Trial(best, bool(row["differ"]), row["rows_of_any"])


def _chosen(trial: _Trial, shapes: Sequence[Shape], name: str, subject: str) -> Finding | None:
    """Choose among the formats that fit equally, or refuse to."""
    first, *others = best = trial.best
    if not others or not trial.disagree:
        return first
    if first.low == first.high:  # A constant needs no reading.
        return None
    if isinstance(first.format, Numeral) and proposing.marks_thousands(shapes, first.has_many_values):
        return max(best, key=lambda each: abs(each.low) + abs(each.high))
    if len(best) == 2 and _word_of(best[1].format) == "year_first":
        # Days that are taken for years of two digits spread the dates over decades.
        short, long = sorted(best, key=lambda each: each.high - each.low)
        if 2 * (short.high - short.low) < long.high - long.low:
            return short
    words = [_word_of(each.format) for each in best]
    raise PgKerasError(
        errors.DATA_EXCEPTION,
        f'column "{name}" is ambiguous: its values can be read as {" or as ".join(words)}',
        " ".join(f"With {word}, {EXAMPLES[word]}." for word in words),
        f"Choose one, as in {_encoding(subject, words[0])}, or give the column its proper type.",
    )


def _mixed(name: str, subject: str, what: str) -> PgKerasError:
    return PgKerasError(
        errors.DATA_EXCEPTION,
        f'column "{name}" mixes {what}',
        "No one reading fits its values.",
        f"Write them all one way, or leave the column out. If they are names, pass {_encoding(subject, 'category')}.",
    )


def _word_of(written: Format) -> str:
    if isinstance(written, Numeral):
        return written.decimal
    return (isinstance(written, Moment) and written.layout) or written.KIND


def _encoding(name: str, word: str) -> str:
    return "encoding := '{}'".format(json.dumps({name: word}, ensure_ascii=False).replace("'", "''"))
