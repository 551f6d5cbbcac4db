"""Deciding whether a text column holds numbers or dates, from all of its values."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pgkeras import errors
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.engine.survey.scans import FEW_VALUES, REPEATS, start_sql
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.backend import names, patterns, proposing
from pgkeras.sources.readings.backend.expressions import parsed
from pgkeras.sources.readings.backend.proposing import Shape
from pgkeras.sources.readings.spec import FIRST_YEARS, Format, Moment, Numeral

EXAMPLES = {
    "decimal_point": "'1.234' is a little over one, and '1,234' is over a thousand",
    "decimal_comma": "'1,234' is a little over one, and '1.234' is over a thousand",
    "day_first": "'01/02/03' is 1 February 2003",
    "month_first": "'01/02/03' is 2 January 2003",
    "year_first": "'01/02/03' is 3 February 2001",
}
"""These are the words with which `encoding` chooses a format. An error shows no real value, since it is logged."""

_MOST_SHAPES = 500
_MOST_WORDS = 12
"""A column of numbers may have this many other texts that repeat, such as 'Unlimited' or '<10'."""
_MOST_RARE_WORDS = 5
"""It may also have this many rare texts without a digit, such as its own heading."""
_LEAST_VALUES_FOR_EACH_WORD = 4
_YEAR = 365.2425 * 86400


class Other(NamedTuple):
    """A text that does not have its column's format."""

    word: str
    spelling: str
    rows: int

    @property
    def is_marker(self) -> bool:
        return self.word in patterns.MISSING


@dataclass(frozen=True)
class FormatMatch:
    format: Format
    rows: int
    """This many rows have the format."""
    markers: int
    """This many rows have a usual marker of a missing value, such as NA."""
    unreadable: int
    """This many rows have neither the format nor such a marker."""
    low: float
    high: float
    is_whole: bool
    has_zero: bool
    values: int
    spellings: int
    is_bare: bool
    """This says whether every value is an integer, spelt as SQL spells it."""
    words: list[Other] = field(default_factory=list)
    """These are the markers, and the other texts that repeat.

    A rare text may be private, so it is never shown or stored.
    """

    @property
    def has_many_values(self) -> bool:
        return self.values > FEW_VALUES

    @property
    def has_common_words(self) -> bool:
        """Return whether so many rows have a word that a target would be biased without them."""
        return self.unreadable - self.rare_unreadable > proposing.MOST_UNREADABLE * (
            self.rows + self.markers + self.unreadable
        )

    @property
    def rare_unreadable(self) -> int:
        return self.unreadable - sum(each.rows for each in self.words if not each.is_marker)


class _Trial(NamedTuple):
    best: list[FormatMatch]
    """These formats read the most rows."""
    disagree: bool
    rows_of_any: int


def may_hold_values_sql(start: str) -> str:
    """Return an aggregate that rules out ordinary text, from a start of more than MOST_CHARACTERS."""
    is_short = f"octet_length({start}) <= {patterns.MOST_CHARACTERS}"
    return f"bool_or({is_short} AND {start} ~* {literal(proposing.START_OF_A_VALUE)})"


def find_format(
    session: Session,
    table: Relation,
    column: Column,
    word: str | None,
    subject: str,
    may_be_time: bool,
    stated: Collection[str] = (),
) -> FormatMatch | None:
    """Return the column's format, or None if it is to stay text.

    `subject` names the user's column, of which this one may be a piece, and `word` is what `encoding` says of that.
    `stated` has the words whose meaning it gives.
    """
    values = _values_sql(table, column)
    shapes = _shapes(session, values)
    with_digits = [shape for shape in shapes if _has_digit(shape.least)]
    is_asked_for = (word is not None or bool(stated)) and subject == column.name
    without = {shape.least.lower() for shape in shapes if not _has_digit(shape.least) and "-" not in shape.least}
    if not with_digits or len(without) > _MOST_WORDS + _MOST_RARE_WORDS + len(stated):
        return None
    if without and sum(shape.values for shape in with_digits) <= FEW_VALUES and not is_asked_for:
        return None
    special = (proposing.date_formats(with_digits) or proposing.point_formats(with_digits)) if may_be_time else []
    for formats in special, proposing.number_formats(with_digits):
        formats = [each for each in formats if _word_of(each) == word] or formats
        trial = _tried(session, values, formats) if formats else None
        if trial is None or not trial.best[0].rows:
            continue
        found = trial.best[0]
        if not is_asked_for and _are_codes(found, with_digits, column.name):
            return None
        if found.unreadable and not (found.has_many_values or is_asked_for):
            continue  # A few values such as 1, 2 and '3 or more' are categories.
        others = _others(session, table, column, found)
        _refuse_mixture(trial, formats, others, with_digits, column.name, subject)
        words = _words(found, others, stated)
        if words is not None and (chosen := _chosen(trial, with_digits, column.name, subject)):
            return replace(chosen, format=_with_century(session, values, chosen, column.name), words=words)
    return None


def _has_digit(text: str) -> bool:
    return re.search("[0-9]", text) is not None


def _are_codes(found: FormatMatch, shapes: Sequence[Shape], name: str) -> bool:
    written = found.format
    if not isinstance(written, Numeral):
        return False
    if names.is_like_a_code(name) and not (written.currency or written.units):
        return True
    if proposing.are_spelt_like_codes(shapes, written) and not names.is_like_an_amount(name):
        return True
    return proposing.are_codes(shapes) and not names.epoch_unit(name, found.low, found.high, found.rows)


def _most_typing_errors(found: FormatMatch) -> float:
    return max(1, proposing.MOST_UNREADABLE * (found.rows + found.unreadable))


def _others(session: Session, table: Relation, column: Column, found: FormatMatch) -> list[Other]:
    """Return the commonest texts that the format does not read. Those without a digit come first."""
    if not (found.markers or found.unreadable):
        return []
    text = start_sql(f"{column.sql}::text")
    rows = session.rows(
        f"""SELECT * FROM (
                SELECT lower(value) AS word, min(value) AS spelling, sum(total)::bigint AS rows FROM (
                    SELECT {patterns.trimmed_sql(text)} AS value, count(*) AS total FROM {table.sql} GROUP BY 1 OFFSET 0
                ) counted WHERE NOT {parsed(found.format, "value").fits} GROUP BY 1
            ) others ORDER BY word ~ '[0-9]', 3 DESC, convert_to(word, 'UTF8') LIMIT {_MOST_SHAPES}"""
    )
    return [Other(**row) for row in rows]


def _refuse_mixture(
    trial: _Trial, formats: Sequence[Format], others: Sequence[Other], shapes: Sequence[Shape], name: str, subject: str
) -> None:
    """Raise an error if the values that the best format leaves are the same sort of thing, written another way."""
    found = trial.best[0]
    most = _most_typing_errors(found)
    left = found.unreadable - sum(each.rows for each in others if not (each.is_marker or _has_digit(each.word)))
    if left <= most:
        return
    if left - (trial.rows_of_any - found.rows) <= most:
        raise _mixed(name, subject, " and ".join(map(_word_of, formats[:2])).replace("_", " "))
    currencies, _ = proposing.affixes(shapes)
    signs = [*dict.fromkeys(proposing.spellings_of(each)[0] for each in currencies)]
    if len(signs) > 1 and sum(shape.rows for shape in shapes) - sum(currencies.values()) <= most:
        raise _mixed(name, subject, "the currencies " + " and ".join(signs[:2]))


def _words(found: FormatMatch, others: Sequence[Other], stated: Collection[str]) -> list[Other] | None:
    """Return the markers and the words, or None if too many other texts are left for typing errors."""
    known = [each for each in others if each.is_marker or each.word in stated]
    unreadable = sorted((each for each in others if each not in known), key=lambda each: -each.rows)
    words = [each for each in unreadable if each.rows >= REPEATS and len(each.word) <= patterns.MOST_CHARACTERS]
    words = words[:_MOST_WORDS]
    if _LEAST_VALUES_FOR_EACH_WORD * sum(_has_digit(each.word) for each in words) > found.values:
        words = [each for each in words if not _has_digit(each.word)]
    rare = [each for each in unreadable if each not in words and each.rows < REPEATS and not _has_digit(each.word)]
    left = found.unreadable - sum(
        each.rows for each in [*known, *words, *rare[:_MOST_RARE_WORDS]] if not each.is_marker
    )
    return sorted([*known, *words], key=lambda each: -each.rows) if left <= _most_typing_errors(found) else None


def _with_century(session: Session, values: str, found: FormatMatch, name: str) -> Format:
    """Return the format with the years that two digits stand for. Later rows may have those even if these do not."""
    written = found.format
    if not isinstance(written, Moment):
        return written
    if not written.has_short_years:
        first = round(1970 + (found.low + found.high) / 2 / _YEAR) - 50
        return replace(written, first_year=min(max(first, FIRST_YEARS[0]), FIRST_YEARS[-1]))
    fits, value = parsed(replace(written, has_zone=False), "value")
    year = f"CASE WHEN {fits} THEN date_part('year', {value})::int END"
    years = {row["year"] for row in session.rows(f'SELECT DISTINCT {year} AS "year" FROM {values}')} - {None}
    return replace(written, first_year=proposing.first_year(years, names.is_like_a_birth(name)))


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
        f"""SELECT min(value) AS least, max(value) AS greatest, sum(total)::bigint AS rows, count(*) AS "values",
                   bool_or(right(value, 1) = '0') AS has_final_zero
            FROM {values} GROUP BY translate(value, '012345678', '999999999')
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
            f"bool_and({number} = trunc({number})) AS whole{place}, bool_or({number} = 0) AS zero{place}",
            f"count(DISTINCT {number}) AS values{place}",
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
        FormatMatch(
            written,
            rows=most,
            markers=row["written"] - row["rows"],
            unreadable=row["rows"] - most,
            low=row[f"low{place}"],
            high=row[f"high{place}"],
            is_whole=row[f"whole{place}"],
            has_zero=row[f"zero{place}"],
            values=row[f"values{place}"],
            spellings=row[f"different{place}"],
            is_bare=row["bare"],
        )
        for place, written in enumerate(formats)
        if row[f"rows{place}"] == most
    ]
    return _Trial(best, bool(row["differ"]), row["rows_of_any"])


def _chosen(trial: _Trial, shapes: Sequence[Shape], name: str, subject: str) -> FormatMatch | None:
    """Choose among the formats that fit equally, or refuse to."""
    first, *others = best = trial.best
    if not others or not trial.disagree:
        return first
    if first.low == first.high:  # A constant needs no reading.
        return None
    if isinstance(first.format, Numeral) and proposing.marks_thousands(shapes, first.format, first.has_many_values):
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
        f"Choose one, as in {encoding_argument(subject, words[0])}, or give the column its proper type.",
    )


def _mixed(name: str, subject: str, what: str) -> PgKerasError:
    return PgKerasError(
        errors.DATA_EXCEPTION,
        f'column "{name}" mixes {what}',
        "No one reading fits its values.",
        "Write them all one way, or leave the column out. "
        f"If they are names, pass {encoding_argument(subject, 'category')}.",
    )


def _word_of(written: Format) -> str:
    if isinstance(written, Numeral):
        return written.decimal
    return (isinstance(written, Moment) and written.layout) or written.KIND


def encoding_argument(name: str, word: object) -> str:
    return "encoding := '{}'".format(json.dumps({name: word}, ensure_ascii=False).replace("'", "''"))
