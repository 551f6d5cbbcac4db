"""Measuring drift: the records that are counted in bins, and how far one histogram is from another."""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pgkeras.columns.backend.kinds import kind_of
from pgkeras.columns.label_set.spec import LabelSet
from pgkeras.db import citus
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.packing.rows import joined_fields, part_columns
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.profile import UNSEEN, Histogram

_VERDICTS = (("drifted", 0.25), ("shifted", 0.1))
"""These are the customary thresholds for the population stability index."""
_FALSE_ALARMS = 0.001
"""This is the chance that a table of unchanged data has any column that is not reported as stable."""
_LEAST_SHARE = 1e-4
_LEAST_ROWS = 30
_COMMONEST = 20
_NOTABLE_SHARE = 0.02
_LEAST_EXPECTED_ROWS = 10


class Shift(NamedTuple):
    distance: float
    """This is the population stability index."""
    chance: float
    """This is the p-value: the chance that two samples of the same data would differ as much."""
    rows: float
    """This is the number of rows in the smaller sample."""


def shifts_of(histogram: Histogram, after: Sequence[float]) -> list[Shift]:
    """Compare a stored histogram with today's counts.

    Many categories are compared twice: the few commonest, and all that have enough rows. The others share a bin. Both
    samples together decide which are common, so a category that has grown gets its own bin.
    """
    before = histogram.counts
    values = range(len(before) + UNSEEN)
    if not histogram.by_value or len(values) <= _COMMONEST + 1:
        return [compare(before, after)]
    sizes, pooled = (sum(before), sum(after)), [*map(sum, zip(before, after))]

    def with_bins_for(kept: set[int]) -> Shift:
        def merged(counts: Sequence[float]) -> list[float]:
            others = sum(counts[each] for each in values if each not in kept)
            return [*(counts[each] for each in sorted(kept)), others, *counts[UNSEEN:]]

        return compare(merged(before), merged(after))

    few = {*heapq.nlargest(_COMMONEST, values, key=pooled.__getitem__)}
    few |= {each for each in values if before[each] >= max(_LEAST_EXPECTED_ROWS, _NOTABLE_SHARE * sizes[0])}
    many = {each for each in values if pooled[each] * min(sizes) / sum(sizes) >= _LEAST_EXPECTED_ROWS / 2}
    if many <= few:
        return [with_bins_for(few)]
    fine = with_bins_for(many)
    sampling_noise = len(many) * sum(1 / size for size in sizes)  # Chance alone gives this many bins such an index.
    return [with_bins_for(few), fine._replace(distance=max(0.0, fine.distance - sampling_noise))]


def compare(before: Sequence[float], after: Sequence[float]) -> Shift:
    sizes = sum(before), sum(after)
    bins = [pair for pair in zip(before, after) if any(pair)]
    least = max(_LEAST_SHARE, 0.5 / min(sizes))  # An empty bin may only have missed a row.
    distance = surprise = 0.0
    for pair in bins:
        old, new = (max(count / size, least) for count, size in zip(pair, sizes))
        distance += (new - old) * math.log(new / old)
        pooled = sum(pair) / sum(sizes)
        surprise += sum(2 * count * math.log(count / size / pooled) for count, size in zip(pair, sizes) if count)
    return Shift(distance, _chi_square_tail(surprise, len(bins) - 1), min(sizes))


def verdict(shifts: Sequence[Shift], columns: int) -> str:
    """Rate one column by its histograms. The test is corrected for the number of columns."""
    real = [each.distance for each in shifts if each.chance < _FALSE_ALARMS / columns / len(shifts)]
    for word, least in _VERDICTS:
        if max(real, default=0) >= least:
            return word
    return "stable" if shifts[0].rows >= _LEAST_ROWS else "too few rows"


def _chi_square_tail(statistic: float, degrees: int) -> float:
    """Return the chi-squared distribution's upper tail, by Wilson and Hilferty's approximation."""
    if degrees < 1 or statistic <= 0:
        return 1.0
    variance = 2 / (9 * degrees)
    return math.erfc(((statistic / degrees) ** (1 / 3) - 1 + variance) / math.sqrt(2 * variance)) / 2


def with_null_flags(encoding: Encoding) -> Encoding:
    """Return an encoding whose records say which features are NULL, in the place of a target."""
    nulls = LabelSet("nulls", [feature.name for feature in encoding.features])
    return replace(encoding, targets=[nulls], extras=[], groups=[])


def records_sql(session: Session, encoding: Encoding, source: Relation) -> str:
    """Return a query with the columns record and id."""
    fields, flags = [], []
    for feature, column in zip(encoding.features, part_columns(session, encoding, encoding.features, source)):
        field, is_null = kind_of(feature).field_sql(session, feature, column), f"{column.value_sql} IS NULL"
        if feature.IS_ARRAY and not (feature.IS_FILE or feature.IS_RAGGED):  # An array's usual field refuses NULL.
            field = f"CASE WHEN {is_null} THEN decode(repeat('00', {4 * feature.width}), 'hex') ELSE {field} END"
        fields.append(field)
        flags.append(f"decode(CASE WHEN {is_null} THEN '01' ELSE '00' END, 'hex')")
    record = joined_fields(fields + flags)
    return f"SELECT {record} AS record, 0 AS id FROM {citus.rows_here(session, source, record)}"
