"""The lessons from which a network learns how odd a row is: rows, some of them spoilt, each with its remoteness.

Remoteness is the mean distance to the nearest of a few random rows, so a small cluster of odd rows is remote too. The
network learns it as a regression, and the model thus holds no rows and scores as fast as any other.
"""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from pgkeras.columns.worker.codecs import FeatureCodec
from pgkeras.protocol import Payload
from pgkeras.worker.data.buffers import Columns
from pgkeras.worker.data.encoder import Encoder

_NEAREST_OF = 16
_LANDMARKS = 256
_RARITY_WEIGHT = 0.5
_CATEGORY_WEIGHT = 0.7
_BLANKED_SHARE = 0.05
"""Of the numbers that are spoilt."""
_MOST_COPIED_WIDTH = 1024
_VALUES_AT_ONCE = 256 * 1024
_LESSON_SCALE = 3
"""Gives the lessons about the spread of a standardised target."""


def lessons(encoder: Encoder, columns: Columns, buffer: Payload) -> Columns:
    """They depend only on the buffer, which is a random sample of the table."""
    target, features = encoder.targets[0].part, [codec.part for codec in encoder.features]
    random, rows = np.random.default_rng(zlib.crc32(buffer)), len(columns)
    copies = target.examples_per_row if sum(feature.width for feature in features) <= _MOST_COPIED_WIDTH else 1
    origins = np.tile(np.arange(rows), copies)
    # The first copy stays whole. If it is the only one, its first half does.
    whole = rows if copies > 1 else (rows + 1) // 2
    changes = random.random((len(features), len(origins))) < random.random(len(origins)) ** 2
    changes[random.integers(len(features), size=len(origins)), np.arange(len(origins))] = True
    changes[:, :whole] = False
    made = []
    for codec, column, changed in zip(encoder.features, columns.features, changes, strict=True):
        made.append(column[origins])
        made[-1][changed] = _other_values(codec, column, made[-1][changed], random)
        if codec.part.flags_null:
            made[-1][changed & (random.random(len(origins)) < _BLANKED_SHARE)] = np.nan

    remoteness = _distances(_points(encoder, made), origins, min(whole, _LANDMARKS))
    for codec, column, each in zip(encoder.features, columns.features, made, strict=True):
        if codec.part.IS_CATEGORICAL:
            remoteness += _rarities(column + 1, len(codec.part.texts) + 1)[each + 1]
        elif codec.part.flags_null:
            remoteness += _rarities(np.isnan(column), 2)[np.isnan(each).astype(int)]
        remoteness += codec.rarities(each, whole)
    remoteness += 0.1 * remoteness[:whole].mean() + 1e-3
    logs = np.log(remoteness / np.median(remoteness[:whole]))
    return Columns(made, [(_LESSON_SCALE * logs).astype(np.float32)])


def _rarities(codes: np.ndarray, size: int) -> np.ndarray:
    counts = np.bincount(codes, minlength=size) + 0.5
    return np.asarray(_RARITY_WEIGHT * np.log(counts.max() / counts))


@np.errstate(over="ignore", invalid="ignore")
def _other_values(
    codec: FeatureCodec[Any], column: np.ndarray, own: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Other rows' values, some of them pushed outwards."""
    count = len(own)
    values = codec.corrupted(column[random.integers(len(column), size=count)], random)
    if column.dtype.kind != "f" or (column.ndim > 1 and codec.part.is_unscaled) or np.isnan(column).all():
        return values
    if column.ndim > 1:
        values = np.where(random.random(values.shape) < random.random((count, 1)), values, own)
    low, high = np.nanquantile(column, [0.01, 0.99], axis=0)
    reach = np.where(high > low, high - low, np.nanmax(column, axis=0) - np.nanmin(column, axis=0))
    pushes = (random.random(count) < 0.5) * 10 ** random.uniform(-1.3, 0.4, count)
    pushed = values + pushes.reshape(-1, *[1] * (column.ndim - 1)) * reach * random.normal(size=values.shape)
    return np.where(np.isfinite(pushed.astype(column.dtype)), pushed, values)


def _points(encoder: Encoder, columns: list[np.ndarray]) -> np.ndarray:
    """The features' values, weighted so that one of many numbers does not drown the others."""
    blocks = []
    for codec, slots in zip(encoder.features, encoder.slots(encoder.inputs(Columns(columns, []))), strict=True):
        for values in codec.coordinates(slots):
            weight = _CATEGORY_WEIGHT if codec.part.IS_CATEGORICAL else (2 / max(2, values.shape[1])) ** 0.5
            blocks.append(values * np.float32(weight))
    return np.hstack(blocks)


def _distances(points: np.ndarray, origins: np.ndarray, landmarks: int) -> np.ndarray:
    """The expected distance from each point to the nearest of a few of the first points, but for its own origin."""
    if landmarks < 2:
        return np.zeros(len(points))
    chances = (1 - np.arange(landmarks - 1) / (landmarks - 1)) ** (_NEAREST_OF - 1)
    by_value, step = np.ascontiguousarray(points.T), _VALUES_AT_ONCE // landmarks
    expected = []
    for start in range(0, len(points), step):
        some = origins[start : start + step]
        distances = np.zeros((len(some), landmarks), np.float32)
        gaps = np.empty_like(distances)
        for values in by_value:
            distances += np.abs(np.subtract(values[start : start + step, None], values[:landmarks], out=gaps), out=gaps)
        distances[some[:, None] == np.arange(landmarks)] = np.inf
        expected.append(np.sort(distances, axis=1)[:, :-1] @ (chances / chances.sum()))
    return np.concatenate(expected)
