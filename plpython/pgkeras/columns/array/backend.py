"""Arrays of numbers, and vectors."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from pgkeras.columns.array.spec import Array, Channels
from pgkeras.columns.backend import fields
from pgkeras.columns.backend.image_arrays import as_image
from pgkeras.columns.backend.kinds import ALL_NULL, CONSTANT, Candidate, FeatureKind, Report, Verdict
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Row, Session
from pgkeras.engine.survey.scans import Census
from pgkeras.engine.survey.source import Source
from pgkeras.engine.survey.spread import pooled
from pgkeras.spec.rounding import two_digits

_SAMPLE_ROWS = 25
_SMALL_RANGE = 0.25
"""A channel is small if its range is below this share of the whole array's standard deviation."""
_TOLERATED_SHARE = 0.02
"""One scale serves if at most this share of the channels are small, as an image's corners are."""
_MOST_SCALES_IN_RANGE = 20
"""This limit keeps a nearly constant channel from magnifying its rare values."""


class ArrayKind(FeatureKind[Array]):
    CHOICES: ClassVar[tuple[str, ...]] = ("number", "raw")

    def takes(self, candidate: Candidate) -> bool:
        return candidate.column.type_class == "array"

    def propose(self, session: Session, candidate: Candidate, facts: Row, census: Census) -> Verdict:
        column, rows = candidate.column, candidate.source.labelled
        shape = usual_shape(session, candidate.source, column)
        present = f"{rows} AND {column.sql} IS NOT NULL"
        if shape is None:
            return Verdict(None, "empty arrays" if session.rows(f"SELECT 1 {present} LIMIT 1") else ALL_NULL)
        items = _items_sql(column)
        varies = session.rows(
            f"SELECT 1 {rows} AND {items} IS DISTINCT FROM (SELECT {items} {present} LIMIT 1) LIMIT 1"
        )
        array = Array(column.name, shape, raw=candidate.choice == "raw")
        return Verdict(as_image(session, candidate, array), None) if varies else Verdict(array, CONSTANT)

    def field_sql(self, session: Session, part: Array, column: Column) -> str:
        return fields.elements_field(session, column, part.shape)

    def check_type(self, part: Array, column: Column, relation: Relation) -> None:
        fields.require_type_class(column, "array", relation)

    def with_statistics(self, session: Session, part: Array, reports: Sequence[Report]) -> Array:
        if part.raw:
            return part
        mean, deviation = pooled([buffer for report in reports for buffer in report["moments"]])
        for shards in zip(*(report["axes"] for report in reports)):
            if channels := _channels_if_uneven(shards, deviation):
                session.notice(f'the channels of "{part.name}" differ in scale, so each is scaled by itself')
                return replace(part, channels=channels)
        return replace(part, mean=mean, scale=deviation or 1.0)


def usual_shape(session: Session, source: Source, column: Column) -> list[int] | None:
    """Return the commonest shape in a sample. Packing checks every row against it, which saves a scan."""
    sample = session.rows(
        f"""SELECT array_dims({_items_sql(column)}) AS bounds {source.labelled}
            AND cardinality({_items_sql(column)}) > 0 LIMIT {_SAMPLE_ROWS}"""
    )
    shapes = Counter(_lengths(row["bounds"]) for row in sample if row["bounds"])
    return list(shapes.most_common(1)[0][0]) if shapes else None


def _items_sql(column: Column) -> str:
    return column.sql if column.is_array else f"{column.sql}::real[]"


def _lengths(bounds: str) -> tuple[int, ...]:
    """Parse the text of array_dims(), such as [0:27][1:28]."""
    pairs = (axis.split(":") for axis in bounds[1:-1].split("]["))
    return tuple(int(upper) - int(lower) + 1 for lower, upper in pairs)


def _channels_if_uneven(shards: Sequence[Report], overall_deviation: float) -> Channels | None:
    """Return a scale for each channel of one axis, or None if one scale serves them all."""
    lows = map(min, zip(*(shard["lows"] for shard in shards)))
    highs = map(max, zip(*(shard["highs"] for shard in shards)))
    ranges = [high - low for low, high in zip(lows, highs)]
    small = sum(0 < each < _SMALL_RANGE * overall_deviation for each in ranges)
    if small <= _TOLERATED_SHARE * len(ranges):
        return None
    channels = Channels(shards[0]["axis"], [], [])
    for groups, width in zip(zip(*(shard["moments"] for shard in shards)), ranges):
        mean, deviation = pooled(groups)
        least_scale = two_digits(width / _MOST_SCALES_IN_RANGE)
        channels.means.append(mean)
        channels.scales.append(max(deviation, least_scale) if width else overall_deviation)
    return channels


KIND = ArrayKind()
