"""Training examples for anomaly detection: real and corrupted rows, each labelled with an anomaly score.

The score is the mean distance to the nearest of a few random rows, so a small cluster of anomalies scores high too.
The network learns it as a regression, so the model holds no rows and predicts as fast as any other.
"""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

from pgkeras.columns.worker.codecs import FeatureCodec
from pgkeras.protocol import Payload
from pgkeras.tasks.supervised.worker.task import SupervisedTask
from pgkeras.worker.data.buffers import Columns
from pgkeras.worker.data.vectorizer import Vectorizer

_NEAREST_OF = 16
_LANDMARKS = 256
_RARITY_WEIGHT = 0.5
_CATEGORY_WEIGHT = 0.7
_BLANKED_SHARE = 0.05
"""This share of the corrupted numbers become NULL."""
_MOST_COPIED_WIDTH = 1024
_VALUES_AT_ONCE = 256 * 1024
_TARGET_SCALE = 3
"""This factor gives the scores about the spread of a standardised target."""


class AnomalyTask(SupervisedTask):
    def examples(self, vectorizer: Vectorizer, columns: Columns, buffer: Payload) -> Columns:
        return _training_examples(vectorizer, columns, buffer)


TASK = AnomalyTask()


def _training_examples(vectorizer: Vectorizer, columns: Columns, buffer: Payload) -> Columns:
    """Make examples that depend only on the buffer, which is a random sample of the table."""
    target, features = vectorizer.targets[0].part, [codec.part for codec in vectorizer.features]
    random, rows = np.random.default_rng(zlib.crc32(buffer)), len(columns)
    copies = target.examples_per_row if sum(feature.width for feature in features) <= _MOST_COPIED_WIDTH else 1
    origins = np.tile(np.arange(rows), copies)
    # The first copy of the rows is not corrupted. If it is the only copy, its first half is not.
    real_rows = rows if copies > 1 else (rows + 1) // 2
    changes = random.random((len(features), len(origins))) < random.random(len(origins)) ** 2
    changes[random.integers(len(features), size=len(origins)), np.arange(len(origins))] = True
    changes[:, :real_rows] = False
    made = []
    for codec, column, changed in zip(vectorizer.features, columns.features, changes, strict=True):
        made.append(column[origins])
        made[-1][changed] = _corrupted(codec, column, made[-1][changed], random)
        if codec.part.flags_null:
            made[-1][changed & (random.random(len(origins)) < _BLANKED_SHARE)] = np.nan

    scores = _distances(_points(vectorizer, made), origins, min(real_rows, _LANDMARKS))
    for codec, column, each in zip(vectorizer.features, columns.features, made, strict=True):
        if codec.part.IS_CATEGORICAL:
            scores += _rarities(column + 1, len(codec.part.texts) + 1)[each + 1]
        elif codec.part.flags_null:
            scores += _rarities(np.isnan(column), 2)[np.isnan(each).astype(int)]
        scores += codec.rarities(each, real_rows)
    scores += 0.1 * scores[:real_rows].mean() + 1e-3
    logs = np.log(scores / np.median(scores[:real_rows]))
    return Columns(made, [(_TARGET_SCALE * logs).astype(np.float32)])


def _rarities(codes: np.ndarray, size: int) -> np.ndarray:
    counts = np.bincount(codes, minlength=size) + 0.5
    return np.asarray(_RARITY_WEIGHT * np.log(counts.max() / counts))


@np.errstate(over="ignore", invalid="ignore")
def _corrupted(
    codec: FeatureCodec[Any], column: np.ndarray, originals: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Draw replacements from other rows, and move some of them away from the usual values."""
    count = len(originals)
    values = codec.corrupted(column[random.integers(len(column), size=count)], random)
    if column.dtype.kind != "f" or (column.ndim > 1 and codec.part.is_unscaled) or np.isnan(column).all():
        return values
    if column.ndim > 1:
        values = np.where(random.random(values.shape) < random.random((count, 1)), values, originals)
    low, high = np.nanquantile(column, [0.01, 0.99], axis=0)
    reach = np.where(high > low, high - low, np.nanmax(column, axis=0) - np.nanmin(column, axis=0))
    pushes = (random.random(count) < 0.5) * 10 ** random.uniform(-1.3, 0.4, count)
    pushed = values + pushes.reshape(-1, *[1] * (column.ndim - 1)) * reach * random.normal(size=values.shape)
    return np.where(np.isfinite(pushed.astype(column.dtype)), pushed, values)


def _points(vectorizer: Vectorizer, columns: list[np.ndarray]) -> np.ndarray:
    """Return each row's coordinates, weighted so that a wide feature does not outweigh the others."""
    blocks = []
    for codec, slots in zip(
        vectorizer.features, vectorizer.slots(vectorizer.inputs(Columns(columns, []))), strict=True
    ):
        for values in codec.coordinates(slots):
            weight = _CATEGORY_WEIGHT if codec.part.IS_CATEGORICAL else (2 / max(2, values.shape[1])) ** 0.5
            blocks.append(values * np.float32(weight))
    return np.hstack(blocks)


def _distances(points: np.ndarray, origins: np.ndarray, landmarks: int) -> np.ndarray:
    """Return each point's expected distance to the nearest of a few of the first points, leaving out its own origin."""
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
