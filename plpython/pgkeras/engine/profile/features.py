"""Choosing a fit's features, and finding their categories and shapes over the whole table."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pgkeras import errors, limits
from pgkeras.db import casts, catalog
from pgkeras.db.catalog import Column
from pgkeras.db.session import Row, Session
from pgkeras.engine.packing.rows import number_sql
from pgkeras.engine.profile import texts
from pgkeras.engine.profile.source import Source
from pgkeras.errors import PgKerasError
from pgkeras.spec.encoding import Array, Category, Feature, Number

_COLUMNS_PER_SCAN = 200
_ALL_NULL = "NULL in every row"
_CONSTANT = "constant"
_ROW_NUMBER = "a row number"
_UNREADABLE = "not readable by this role"


@dataclass
class Verdict:
    feature: Feature | None
    """None if the column cannot be used even when asked for."""
    objection: str | None = None
    """Why it is left out by default."""


def profile_features(
    session: Session, source: Source, columns: Sequence[Column], rows: int, named: bool
) -> list[Feature]:
    """The features among `columns`, without their means and scales. If `named`, each is used or refused."""
    if len(columns) > limits.MAX_FEATURES:
        raise PgKerasError(
            errors.LIMIT_EXCEEDED,
            f"{len(columns)} feature columns are above the limit of {limits.MAX_FEATURES}",
            hint="Name fewer in features, or gather numbers in an array column.",
        )
    verdicts = {column.name: Verdict(None, reason) for column in columns if (reason := _barred(column, named))}
    open_columns = [column for column in columns if column.name not in verdicts]
    verdicts.update(
        _judge_numbers(session, source, [each for each in open_columns if each.kind in ("number", "time")], rows)
    )
    for column in open_columns:
        if column.kind == "category":
            verdicts[column.name] = _judge_category(session, source, column, rows, named)
        elif column.kind == "array":
            verdicts[column.name] = _judge_array(session, source, column)
    in_order = {column.name: verdicts[column.name] for column in columns}
    return _accept_named(in_order) if named else _choose_defaults(session, source, in_order)


def _barred(column: Column, named: bool) -> str | None:
    if column.kind == "other":
        cast = casts.to_feature(column)
        return f"of the unsupported type {column.type_sql}" + (f"; cast it in a view: {cast}" if cast else "")
    if not column.readable:
        return _UNREADABLE
    return "the primary key" if column.in_primary_key and not named else None


def _accept_named(verdicts: dict[str, Verdict]) -> list[Feature]:
    for name, verdict in verdicts.items():
        if verdict.feature is None:
            raise PgKerasError(
                errors.INSUFFICIENT_PRIVILEGE if verdict.objection == _UNREADABLE else errors.INVALID_PARAMETER,
                f'column "{name}" cannot be a feature: it is {verdict.objection}',
            )
    return [verdict.feature for verdict in verdicts.values() if verdict.feature]


def _choose_defaults(session: Session, source: Source, verdicts: dict[str, Verdict]) -> list[Feature]:
    # In a table with nothing else, 1, 2, 3, ... is the data.
    tolerated = None if any(verdict.objection is None for verdict in verdicts.values()) else _ROW_NUMBER
    left_out = [f'"{name}" ({each.objection})' for name, each in verdicts.items() if each.objection != tolerated]
    features = [each.feature for each in verdicts.values() if each.feature and each.objection == tolerated]
    if not features:
        raise PgKerasError(
            errors.DATA_EXCEPTION,
            f"{source.relation} has no column to learn from",
            f"Left out: {'; '.join(left_out)}." if left_out else None,
            "To use a key or a constant column, name it in features." if left_out else None,
        )
    if left_out:
        session.notice(f"left out {'; '.join(left_out)}")
    return features


def _judge_numbers(session: Session, source: Source, columns: Sequence[Column], rows: int) -> dict[str, Verdict]:
    verdicts = {}
    for start in range(0, len(columns), _COLUMNS_PER_SCAN):
        some = columns[start : start + _COLUMNS_PER_SCAN]
        select_list = ", ".join(
            f"count({each.sql}) AS n{i}, min({number_sql(each)}) AS low{i}, max({number_sql(each)}) AS high{i}"
            for i, each in enumerate(some)
        )
        facts = session.rows(f"SELECT {select_list} {source.labelled}")[0]
        for i, column in enumerate(some):
            own = {"count": facts[f"n{i}"], "low": facts[f"low{i}"], "high": facts[f"high{i}"]}
            verdicts[column.name] = _judge_number(session, source, column, own, rows)
    return verdicts


def _judge_number(session: Session, source: Source, column: Column, facts: Row, rows: int) -> Verdict:
    if facts["count"] == 0:
        return Verdict(None, _ALL_NULL)
    if not (math.isfinite(facts["low"]) and math.isfinite(facts["high"])):
        raise errors.not_finite(column.name)
    reading = "time" if column.kind == "time" else "real" if column.base == "float4" else "number"
    feature = Number(column.name, flagged=facts["count"] < rows, reading=reading)
    if feature.flagged:
        return Verdict(feature)
    span = facts["high"] - facts["low"] + 1
    if facts["low"] == facts["high"]:
        return Verdict(feature, _CONSTANT)
    # Gaps are allowed, as a split into training and test rows leaves them, but a few rows prove little.
    dense = column.base in catalog.INTEGER_TYPES and rows <= span <= (2 * rows if rows > texts.FEW_VALUES else rows)
    if dense and _distinct(session, source, column.sql) == rows:
        return Verdict(feature, _ROW_NUMBER)
    return Verdict(feature)


def _judge_category(session: Session, source: Source, column: Column, rows: int, named: bool) -> Verdict:
    text = f'{column.sql}::text COLLATE "C"'
    counts = texts.commonest(session, source, text, limits.MAX_CATEGORIES + 1)
    if list(counts) == [None]:
        return Verdict(None, _ALL_NULL)
    kept = [value for value in counts if len(value or "") <= limits.MAX_LABEL_CHARACTERS][: limits.MAX_CATEGORIES]
    capped = len(kept) < len(counts)
    kind, cast = texts.disguise(column, counts) or (None, None)
    distinct = _distinct(session, source, text) if capped else len(counts) - (None in counts)
    unique = texts.is_nearly_unique(distinct, rows - counts.get(None, 0))
    if kind and (capped or unique or (distinct > texts.FEW_VALUES and not named)):
        return Verdict(None, f"text that holds {kind}; cast it in a view: {cast}")
    if unique or not kept:
        return Verdict(None, "text that is nearly unique per row" if unique else "long text")
    if kind and distinct > 1:
        session.notice(
            f'column "{column.name}" is text that holds {kind}, used as categories; to use it as {kind}: {cast}'
        )
    if capped:
        session.notice(
            f'column "{column.name}" has {distinct} values; all but the commonest {len(kept)} share one category'
        )
    texts.note_near_twins(session, column, kept)
    values = sorted(kept, key=lambda value: (value is not None, value))
    reading = {"bool": "boolean", "bpchar": "padded"}.get(column.base, "text")
    return Verdict(
        Category(column.name, values, capped, reading), _CONSTANT if distinct + (None in counts) == 1 else None
    )


def _judge_array(session: Session, source: Source, column: Column) -> Verdict:
    """The shape is a sample's commonest. Packing checks every row against it, which saves a scan."""
    items = column.sql if column.is_array else f"{column.sql}::real[]"
    present = f"{source.labelled} AND {column.sql} IS NOT NULL"
    sample = session.rows(f"SELECT array_dims({items}) AS bounds {present} LIMIT 25")
    shapes = Counter(_shape(row["bounds"]) for row in sample if row["bounds"])
    if not shapes:
        return Verdict(None, "empty arrays" if sample else _ALL_NULL)
    feature = Array(column.name, list(shapes.most_common(1)[0][0]))
    varies = session.rows(
        f"SELECT 1 {source.labelled} AND {items} IS DISTINCT FROM (SELECT {items} {present} LIMIT 1) LIMIT 1"
    )
    return Verdict(feature, None if varies else _CONSTANT)


def _shape(bounds: str) -> tuple[int, ...]:
    """The lengths in array_dims()'s text, such as [0:27][1:28]."""
    pairs = (axis.split(":") for axis in bounds[1:-1].split("]["))
    return tuple(int(upper) - int(lower) + 1 for lower, upper in pairs)


def _distinct(session: Session, source: Source, expression: str) -> int:
    return int(
        session.value(f"SELECT count(value) FROM (SELECT {expression} AS value {source.labelled} GROUP BY 1) grouped")
    )
