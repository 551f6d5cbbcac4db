"""Text, booleans and enums, as categories."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from pgkeras import limits
from pgkeras.columns.backend import fields, spellings
from pgkeras.columns.backend.kinds import ALL_NULL, CONSTANT, UNIQUE_TEXT, Candidate, FeatureKind, Report, Verdict
from pgkeras.columns.category.spec import Category
from pgkeras.columns.spec import UNKNOWN, Feature, still_untrained
from pgkeras.db.catalog import FLOAT_TYPES, Column, is_text
from pgkeras.db.session import Row, Session
from pgkeras.db.spelling import caseless_sql, label_sql
from pgkeras.engine.survey.scans import REPEATS, Census, CensusRequest, is_nearly_unique, start_sql, take_census
from pgkeras.spec.spellings import Spellings

LISTED_VALUES = 10_000
"""A census for embeddings lists this many values, and beyond those only the ones that repeat."""


class CategoryKind(FeatureKind[Category]):
    CHOICES = ("category", spellings.EXACT)
    GROWS = True

    def takes(self, candidate: Candidate) -> bool:
        column = candidate.column
        # By default, a uuid would widen the input of a user's network.
        if column.base == "uuid" and not column.is_array:
            return candidate.for_ensemble or candidate.choice is not None
        return column.type_class in (("category", "number") if candidate.choice else ("category",))

    def census(self, session: Session, candidate: Candidate, facts: Row) -> CensusRequest:
        return CensusRequest(
            _text_sql(reading_of(session, candidate.column), candidate.column), limits.MAX_CATEGORIES + 1
        )

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        column, present = candidate.column, candidate.rows - census.nulls
        is_exact = candidate.choice == spellings.EXACT or not is_text(column)
        if is_exact or is_nearly_unique(census.distinct, present):
            return self.verdict(session, candidate, census)
        request = self.census(session, candidate, facts)
        if len(census.counts) < census.distinct and spellings.has_variants([*census.counts]):
            # The spellings of a common value may each be too rare for the first census.
            longer = replace(request, most=max(LISTED_VALUES, 2 * request.most_repeated))
            census = take_census(session, candidate.source, {column.name: longer})[column.name]
        listed = {value: rows for value, rows in census.counts.items() if value is not None and is_usable(value)}
        merged = spellings.merge(session, candidate.source, column, request.text_sql, listed)
        if merged.variants:
            counts = [*(pair for pair in census.counts.items() if pair[0] not in listed), *merged.counts.items()]
            commonest_first = dict(sorted(counts, key=lambda pair: -pair[1]))
            census = Census(commonest_first, census.distinct - len(merged.variants), census.nulls)
        verdict = self.verdict(session, candidate, census)
        if not isinstance(feature := verdict.feature, Category):
            return verdict
        known = Spellings(feature.values)
        variants = [text for text in merged.variants if known.position(text) is not None]
        return replace(verdict, feature=replace(feature, merges_spellings=merged.merges_spellings, variants=variants))

    def verdict(self, session: Session, candidate: Candidate, census: Census) -> Verdict:
        """Propose a feature from a census whose spellings are already merged."""
        column, counts = candidate.column, census.counts
        if not census.distinct:
            return Verdict(None, ALL_NULL)
        kept = list(filter(is_usable, counts))[: limits.MAX_CATEGORIES]
        capped = len(kept) < census.distinct + bool(census.nulls)
        unique = is_nearly_unique(census.distinct, candidate.rows - census.nulls)
        if unique or not kept:
            what = UNIQUE_TEXT if column.type_class == "category" else "nearly unique per row"
            return Verdict(None, what if unique else "long text")
        note_kept_values(session, column, census, kept)
        feature = Category(column.name, in_order(kept), capped, reading_of(session, column))
        return Verdict(feature, CONSTANT if census.distinct + bool(census.nulls) == 1 else None)

    def choice_for(self, part: Category) -> str:
        return "category" if part.merges_spellings else spellings.EXACT

    def grown(self, session: Session, candidate: Candidate, part: Category, facts: Row, census: Census) -> Feature:
        proposed = self.propose(session, candidate, facts, census).feature
        if not isinstance(proposed, Category):
            return part
        known = Spellings(part.values)
        new = [
            value
            for value in proposed.values
            if value not in known.exact
            and (value is None or not part.merges_spellings or known.position(value) is None)
            and (value is None or part.spelling(value) not in known.exact)
        ]
        part, most = self.with_room_for(part, len(part.values) + len(new))
        values = in_order([*part.values, *new[: max(0, most - len(part.values))]])
        has_other = part.has_other or (bool(new) and (proposed.has_other or len(part.values) + len(new) > most))
        untrained = still_untrained(part.values, part.untrained, values)
        return replace(part, values=values, has_other=has_other, untrained=untrained) if new else part

    def with_room_for(self, part: Category, values: int) -> tuple[Category, int]:
        """Return the part in a form that suits so many values, and the most values that this form can have."""
        return part, limits.MAX_CATEGORIES

    def remeasured(self, part: Category, measured: Category) -> Category:
        return replace(part, untrained=sorted({*part.untrained} & {*measured.untrained}))

    def field_sql(self, session: Session, part: Category, column: Column) -> str:
        return fields.code_field(_position_sql(session, part, column), part.code_bytes)

    def with_statistics(self, session: Session, part: Category, reports: Sequence[Report]) -> Category:
        return replace(part, untrained=rarer_than(1, reports))

    def unseen_sql(self, session: Session, part: Category, column: Column) -> str | None:
        if part.has_other:
            return None
        positions = ", ".join(map(str, [UNKNOWN, *part.untrained]))
        return f"{column.sql} IS NOT NULL AND {_position_sql(session, part, column)} IN ({positions})"


def is_usable(value: str | None) -> bool:
    return len(value or "") <= limits.MAX_LABEL_CHARACTERS


def note_kept_values(session: Session, column: Column, census: Census, kept: Sequence[str | None]) -> None:
    if len(kept) < census.distinct + bool(census.nulls):
        session.notice(
            f'column "{column.name}" has {census.distinct} values; all but the commonest {len(kept)} share one category'
        )


def note_full_embeddings(session: Session, column: Column, census: Census) -> None:
    """Tell the user if the limit on embeddings, and not their rarity, leaves some values without one."""
    if len(census.counts) < census.distinct and min(census.counts.values()) >= REPEATS:
        note_kept_values(session, column, census, common_values(census))


def in_order(values: Sequence[str | None]) -> list[str | None]:
    return sorted(values, key=lambda value: (value is not None, value))


def rarer_than(least: int, reports: Sequence[Report]) -> list[int]:
    """Return the positions of the values that occur in fewer than `least` training rows."""
    totals = map(sum, zip(*(report["counts"] for report in reports)))
    return [position for position, total in enumerate(totals) if total < least]


def least_rows(values: int) -> int:
    """Return the rows that a value needs for an embedding. In a column of few values, even the rarest gets one."""
    return 1 if values <= limits.MAX_CATEGORIES else REPEATS


def embeddings_request(text_sql: str, candidate: Candidate) -> CensusRequest:
    """Request the census for embeddings.

    Every value that repeats gets an embedding, as far as the column's share of the memory allows.
    """
    most = min(limits.MAX_EMBEDDINGS, limits.MAX_EMBEDDINGS_IN_ALL // candidate.peers)
    return CensusRequest(text_sql, LISTED_VALUES + 1, most + 1)


def common_values(census: Census) -> list[str | None]:
    """Return the values that get an embedding, the commonest first."""
    least = least_rows(census.distinct)
    return [value for value, rows in census.counts.items() if rows >= least][: limits.MAX_EMBEDDINGS]


def do_repeat(census: Census, rows: int, most: int | None = None) -> bool:
    """Return whether most rows have a value that several others share. Only the `most` commonest values count."""
    listed = islice(census.counts.items(), most)
    repeated = sum(count for value, count in listed if value is not None and count >= REPEATS)
    return 2 * repeated >= rows - census.nulls


def reading_of(session: Session, column: Column) -> str:
    if column.base != "citext":
        return {"bool": "boolean", "bpchar": "padded", "uuid": "caseless_ascii"}.get(column.base, "text")
    has_letter = session.value("SELECT getdatabaseencoding() IN ('UTF8', 'LATIN1', 'LATIN9', 'WIN1252')")
    return "caseless" if has_letter and session.value("SELECT lower(chr(201)) <> chr(201)") else "caseless_ascii"


def _text_sql(reading: str, column: Column) -> str:
    text = start_sql(f"{column.sql}::text")
    if reading == "boolean" and column.base != "bool":  # The cast makes 1 and 't' count as true.
        text = f"{text}::boolean::text"
    elif column.type_class == "number":  # 1.0 and 1.00 get one spelling.
        text = f"regexp_replace({label_sql(column)}, '([.][0-9]*[1-9])0+$|[.]0+$', E'\\\\1')"
    elif column.type_class == "time":  # JSON's spelling does not depend on DateStyle.
        text = f"to_json({column.sql}) #>> '{{}}'"
    elif reading == "padded":
        text = f"rtrim({text})"
    elif reading == "caseless":
        return caseless_sql(text)
    elif reading == "caseless_ascii":
        text = f'lower({text} COLLATE "C")'
    return f'({text}) COLLATE "C"'


def _position_sql(session: Session, feature: Category, column: Column) -> str:
    if column.type_class == "number" and feature.reading != "boolean":
        position = _position_of_number(feature, column)
    else:
        reading = "padded" if feature.ignores_padding else feature.reading
        search = partial(spellings.position_sql, session) if feature.merges_spellings else fields.position_of_text
        position = search(_text_sql(reading, column), feature.values)
    return fields.with_null(position, feature.values, column)


def _position_of_number(feature: Category, column: Column) -> str:
    """Return SQL for a number's position among the categories. It matches by value, since JSON keeps no spelling."""
    positions = feature.positions_by_number()
    if column.base in FLOAT_TYPES:
        floats = positions if column.base == "float8" else feature.positions_by_real()
        return fields.position_by_case(column.sql, {f"'{value}'::float8": place for value, place in floats.items()})
    numerals: list[str | None] = [None] * len(feature.values)
    for value, position in positions.items():
        plain = f"{value:f}" if value else "0"
        numerals[position] = plain.rstrip("0").rstrip(".") if "." in plain else plain
    return fields.position_of_text(_text_sql("text", column), numerals)


KIND = CategoryKind()
