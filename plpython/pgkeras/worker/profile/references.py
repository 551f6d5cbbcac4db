"""The rows that explanations start from. They are spread as the training rows are, and none is a copy of one."""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgkeras.columns.spec import Feature
from pgkeras.columns.worker.codecs import FeatureCodec
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.records import damaged
from pgkeras.spec.rounding import DOWN, FEW_ROWS, NEAREST, rounded, tolerances
from pgkeras.worker.data.buffers import Columns
from pgkeras.worker.data.vectorizer import FlatRows, Vectorizer

POOL_ROWS = 1024
_MOST_REFERENCES = 32
_MOST_VALUES = 64 * 1024
_MOST_CELLS = 2048
"""This limits references times features. An explanation puts twice as many rows through the network."""
_DRAWS = 8
_LEAST_MEMBERS = 4
"""A reference's array or text comes from at least this many distinct ones."""
_GROUPING_POSITIONS = 128
_STORED = np.dtype("<f4")

Answers = Callable[[list[np.ndarray]], np.ndarray]
"""A function from a network's inputs to its probabilities or numbers, of the shape (rows, width)."""


def make_references(encoding: Encoding, pool: Sequence[np.ndarray], answers: Answers) -> str:
    """`pool` has a column for each feature. Of several draws, the one with the nearest mean answer is kept."""
    vectorizer, flat, rows = Vectorizer(encoding), FlatRows(encoding), len(pool[0])
    count = min(_MOST_REFERENCES, _MOST_VALUES // flat.width, _MOST_CELLS // len(pool), max(1, rows // _LEAST_MEMBERS))
    if not count:
        return ""
    inputs = vectorizer.inputs(Columns(list(pool), []))
    pool_answers = answers(inputs)
    groups = _groups(flat.join(inputs)[:, flat.narrowest(_GROUPING_POSITIONS)], pool_answers, count)
    random = np.random.default_rng(0)
    columns = [_drawn(*each, groups, random) for each in zip(vectorizer.features, pool, strict=True)]
    drawn = vectorizer.inputs(Columns(columns, []))
    slots = zip(vectorizer.slots(inputs), vectorizer.slots(drawn), strict=True)
    for codec, column, (given, made) in zip(vectorizer.features, pool, slots, strict=True):
        if column.dtype.hasobject:
            for number, members in enumerate(_distinct_members(column, groups)):
                if len(members):
                    codec.put_mean(given, members, made, slice(number, None, len(groups)))
    misses = answers(drawn).reshape(_DRAWS, len(groups), -1).mean(axis=1) - pool_answers.mean(axis=0)
    best = flat.join(drawn).reshape(_DRAWS, len(groups), -1)[np.abs(misses).sum(axis=1).argmin()]
    return base64.b64encode(best.astype(_STORED).tobytes()).decode()


def read_references(text: str, width: int) -> np.ndarray:
    try:
        rows = np.frombuffer(base64.b64decode(text), _STORED).reshape(-1, width)
    except ValueError:
        rows = np.empty((0, width), _STORED)
    if not 0 < len(rows) <= _MOST_REFERENCES:
        raise damaged("Its references do not fit its features.")
    return rows


def _groups(rows: np.ndarray, answers: np.ndarray, count: int) -> list[np.ndarray]:
    """Split the rows into equal groups of similar rows, by halving along the principal axis.

    The answer has half the weight.
    """
    blocks = [_standardised(block) for block in (rows, answers[:, :_GROUPING_POSITIONS])]
    points = np.hstack([block / np.sqrt(block.shape[1]) for block in blocks])
    groups = [np.arange(len(points))]
    while 2 * len(groups) <= count:
        groups = [half for group in groups for half in np.array_split(group[_along_longest_axis(points[group])], 2)]
    return groups


def _standardised(block: np.ndarray) -> np.ndarray:
    centred = np.nan_to_num(block - block.mean(axis=0, dtype=np.float64))
    return np.asarray(centred / np.where(centred.any(axis=0), centred.std(axis=0) + 1e-30, 1))


def _along_longest_axis(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(axis=0)
    places = centred[:, -1] + centred[:, 0] / 2
    for _ in range(5):
        places = centred @ (places @ centred)
        places /= np.abs(places).max() + 1e-30
    return np.argsort(places, kind="stable")


def _drawn(
    codec: FeatureCodec[Any], column: np.ndarray, groups: Sequence[np.ndarray], random: np.random.Generator
) -> np.ndarray:
    """A value for each group, in each draw. Each column draws its own member, so a reference mixes several rows."""
    if column.dtype.hasobject:  # Texts get their terms once they are encoded.
        return np.full(_DRAWS * len(groups), "", object)
    if column.ndim == 1:  # The members' values are replaced by the column's quantiles, in the same order.
        quantiles = np.sort(column)[((np.arange(len(groups)) + 0.5) * len(column) / len(groups)).astype(int)]
        if column.dtype.kind == "f":
            quantiles = _rounded_quantiles(codec, column, quantiles)
        draws = (column[[group[random.integers(len(group))] for group in groups]] for _ in range(_DRAWS))
        return np.concatenate([quantiles[np.argsort(np.argsort(members, kind="stable"))] for members in draws])
    alike = [column[rows] if len(rows) else np.zeros_like(column[:1]) for rows in _distinct_members(column, groups)]
    if column.dtype.kind == "f" and not _may_be_ids(codec.part, column):
        return np.array([members.mean(axis=0) for members in alike] * _DRAWS)
    places = np.arange(column.shape[1])
    return np.array([members[random.integers(len(members), size=len(places)), places] for members in alike * _DRAWS])


def _may_be_ids(feature: Feature, column: np.ndarray) -> bool:
    """Ids have no mean, and a layer refuses one above its largest."""
    return feature.is_unscaled and np.array_equal(column, np.trunc(column), equal_nan=True)


def _rounded_quantiles(codec: FeatureCodec[Any], column: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """A quantile is a real row's value. One that the encoding holds already, as a constant or an id, stays exact."""
    present = column[~np.isnan(column)]
    marks = sorted({*quantiles[~np.isnan(quantiles)].tolist(), *np.sort(present)[:1], *np.sort(present)[-1:]})
    if not marks or (len(marks) == 1 and len(present) >= FEW_ROWS):
        return quantiles
    direction = DOWN if _may_be_ids(codec.part, column) else NEAREST
    stand_ins = {
        mark: codec.stand_in(mark, rounded(mark, room, direction))
        for mark, room in zip(marks, tolerances(marks), strict=True)
    }
    return np.array([stand_ins.get(value, value) for value in quantiles.tolist()], column.dtype)


def _distinct_members(column: np.ndarray, groups: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each group, the rows that its array or its text is made from.

    The mean of equal rows would be a copy of them. So each value counts once in all the groups, and neighbouring groups
    join until they have enough. Empty texts and arrays of zeros tell nothing, so they all stay and do not count.
    """
    if column.dtype.hasobject:
        keys, is_blank = column.tolist(), column == ""
    else:
        keys, is_blank = [row.tobytes() for row in column], ~column.any(axis=1)
    seen = set()
    joined: list[list[int]] = []
    places = []

    def distinct(rows: list[int]) -> int:
        return int(np.count_nonzero(~is_blank[rows]))

    for group in groups:
        if not joined or (joined[-1] and not 0 < distinct(joined[-1]) < _LEAST_MEMBERS):
            joined.append([])
        for row in group:
            if is_blank[row] or keys[row] not in seen:
                seen.add(keys[row])
                joined[-1].append(row)
        places.append(len(joined) - 1)
    full = [place for place, rows in enumerate(joined) if distinct(rows) >= _LEAST_MEMBERS]
    if full and (not joined[-1] or 0 < distinct(joined[-1]) < _LEAST_MEMBERS):
        joined[full[-1]] += joined[-1]
        joined[-1] = joined[full[-1]]
    return [np.array([] if distinct(joined[place]) == 1 else joined[place], np.intp) for place in places]
