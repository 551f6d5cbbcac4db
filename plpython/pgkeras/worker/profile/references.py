"""The rows that explanations start from. They are spread as the training rows are, and none is a copy of one."""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgkeras.columns.spec import Feature
from pgkeras.columns.worker.codecs import FeatureCodec
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.rounding import DOWN, FEW_ROWS, NEAREST, rounded, tolerances
from pgkeras.spec.serialiser import damaged
from pgkeras.worker.data.buffers import Columns
from pgkeras.worker.data.vectorizer import FlatRows, Vectorizer
from pgkeras.worker.profile import strata

_MOST_REFERENCES = 32
_MOST_VALUES = 64 * 1024
_MOST_CELLS = 2048
"""This limits references times features. An explanation puts twice as many rows through the network."""
_DRAWS = 8
_LEAST_MEMBERS = 4
"""A reference's array or text comes from at least this many distinct ones."""
_LEAST_SHARE = 0.002
"""A smaller stratum could be one person's rows."""
_MOST_MEMBERS = 64
_GROUPING_POSITIONS = 128
_MOST_RARE_VALUES = 2
"""A column may lend this many of its rare values to references that would otherwise lack them."""
_STORED = np.dtype("<f4")

Answers = Callable[[list[np.ndarray]], np.ndarray]
"""This function maps a network's inputs to its probabilities or numbers, in the shape (rows, width)."""


def make_references(
    encoding: Encoding, pool: Sequence[np.ndarray], inputs: list[np.ndarray], pool_answers: np.ndarray, answers: Answers
) -> tuple[str, list[float]]:
    """Return the references and their weights. `pool` has a column for each feature, which `inputs` encode.

    Each reference stands for one stratum of similar rows. Of several draws, the one with the nearest mean answer is
    kept, and its weights are then calibrated to the rows' means.
    """
    vectorizer, flat, rows = Vectorizer(encoding), FlatRows(encoding), len(pool[0])
    count = min(_MOST_REFERENCES, _MOST_VALUES // flat.width, _MOST_CELLS // len(pool), max(1, rows // _LEAST_MEMBERS))
    if not count or encoding.has_pixels:  # The mean of a few images would still show each of them.
        return "", []
    positions = flat.narrowest(_GROUPING_POSITIONS)
    space = strata.Space(flat.join(inputs)[:, positions], pool_answers[:, :_GROUPING_POSITIONS])
    groups = strata.stratified(space.points, count, max(_LEAST_MEMBERS, round(_LEAST_SHARE * rows)))
    shares = np.array([len(group) / rows for group in groups])
    random = np.random.default_rng(0)
    columns = [_drawn(*each, groups, random) for each in zip(vectorizer.features, pool, strict=True)]
    drawn = vectorizer.inputs(Columns(columns, []))
    slots = zip(vectorizer.slots(inputs), vectorizer.slots(drawn), strict=True)
    for codec, column, (given, made) in zip(vectorizer.features, pool, slots, strict=True):
        if column.dtype.hasobject:
            for number, members in enumerate(_distinct_members(column, groups)):
                if len(members):
                    codec.put_mean(given, members[:_MOST_MEMBERS], made, slice(number, None, len(groups)))
    draws = flat.join(drawn).reshape(_DRAWS, len(groups), -1)
    each_answers = answers(drawn).reshape(_DRAWS, len(groups), -1)
    best = np.abs(shares @ each_answers - pool_answers.mean(axis=0)).sum(axis=1).argmin()
    is_scalar = np.array([column.ndim == 1 and not column.dtype.hasobject for column in pool])[flat.owners[positions]]
    weights = space.calibrated(
        shares, draws[best][:, positions], each_answers[best, :, :_GROUPING_POSITIONS], is_scalar
    )
    return base64.b64encode(draws[best].astype(_STORED).tobytes()).decode(), [float(f"{each:.4g}") for each in weights]


def read_weights(weights: Sequence[float], references: int) -> np.ndarray:
    given = np.array(weights or [1.0] * references)
    if len(given) != references or not 0 < given.sum() < np.inf or given.min() < 0:
        raise damaged("Its references do not fit their weights.")
    return np.asarray(given / given.sum())


def read_references(text: str, width: int) -> np.ndarray:
    try:
        rows = np.frombuffer(base64.b64decode(text), _STORED).reshape(-1, width)
    except ValueError:
        rows = np.empty((0, width), _STORED)
    if not 0 < len(rows) <= _MOST_REFERENCES:
        raise damaged("Its references do not fit its features.")
    return rows


def _drawn(
    codec: FeatureCodec[Any], column: np.ndarray, groups: Sequence[np.ndarray], random: np.random.Generator
) -> np.ndarray:
    """Return a value for each group in each draw.

    Each column draws a separate member, so a reference mixes several rows.
    """
    if column.dtype.hasobject:  # Texts get their terms once they are encoded.
        return np.full(_DRAWS * len(groups), "", object)
    if column.ndim == 1:
        return _drawn_quantiles(codec, column, groups, random)
    alike = [column[rows] if len(rows) else np.zeros_like(column[:1]) for rows in _distinct_members(column, groups)]
    if column.dtype.kind == "f" and not _may_be_ids(codec.part, column):
        return np.array([members.mean(axis=0) for members in alike] * _DRAWS)
    places = np.arange(column.shape[1])
    return np.array([members[random.integers(len(members), size=len(places)), places] for members in alike * _DRAWS])


def _drawn_quantiles(
    codec: FeatureCodec[Any], column: np.ndarray, groups: Sequence[np.ndarray], random: np.random.Generator
) -> np.ndarray:
    """Replace the members' values by the column's quantiles in the same order, so that its spread is kept."""
    in_order, sizes = np.sort(column), np.array([len(group) for group in groups])
    rare = _rare_values(column, groups)
    draws = np.empty((_DRAWS, len(groups)), column.dtype)
    for draw in draws:
        ranking = np.argsort(column[[group[random.integers(len(group))] for group in groups]], kind="stable")
        draw[ranking] = in_order[np.cumsum(sizes[ranking]) - (sizes[ranking] + 1) // 2]
        for value, group in rare:
            if not _equal(draw, value).any():
                draw[group] = value
        if column.dtype.kind == "f":
            draw[:] = _rounded_quantiles(codec, column, draw)
    return draws.ravel()


def _rare_values(column: np.ndarray, groups: Sequence[np.ndarray]) -> list[tuple[Any, int]]:
    """List the values that quantiles may miss in a column such as a flag, each with the group that has it most."""
    values, rows = np.unique(column, return_counts=True)
    if len(values) > _MOST_RARE_VALUES + 1 or len(groups) < 2 * len(values):
        return []
    rare = values[(rows >= _LEAST_MEMBERS) & (rows * len(groups) < 2 * len(column))]
    return [(value, int(np.argmax([_equal(column[group], value).mean() for group in groups]))) for value in rare]


def _equal(values: np.ndarray, value: Any) -> np.ndarray:
    return np.asarray(np.isnan(values) if np.isnan(value) else values == value)


def _may_be_ids(feature: Feature, column: np.ndarray) -> bool:
    """Return whether the values may be ids, which have no mean and which a layer refuses above its largest."""
    return feature.is_unscaled and np.array_equal(column, np.trunc(column), equal_nan=True)


def _rounded_quantiles(codec: FeatureCodec[Any], column: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Round the quantiles, since each is a real row's value.

    A constant or an id that the encoding holds stays exact.
    """
    present = column[~np.isnan(column)]
    marks = sorted(
        {*quantiles[~np.isnan(quantiles)].tolist(), *([present.min(), present.max()] if len(present) else [])}
    )
    if not marks or (len(marks) == 1 and len(present) >= FEW_ROWS):
        return quantiles
    direction = DOWN if _may_be_ids(codec.part, column) else NEAREST
    stand_ins = {
        mark: codec.stand_in(mark, rounded(mark, room, direction))
        for mark, room in zip(marks, tolerances(marks), strict=True)
    }
    return np.array([stand_ins.get(value, value) for value in quantiles.tolist()], column.dtype)


def _distinct_members(column: np.ndarray, groups: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return the rows that each group's array or text is made from.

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
