"""The lessons from which a network learns how odd a row is: rows, some of them spoilt, each with its remoteness.

Remoteness is the mean distance to the nearest of a few random rows, so a small cluster of odd rows is remote too. The
network learns it as a regression, and the model thus holds no rows and scores as fast as any other.
"""

from __future__ import annotations

import zlib

import numpy as np

from pgkeras.columns.anomaly.spec import Anomaly
from pgkeras.columns.category.spec import Category
from pgkeras.columns.number.spec import Number
from pgkeras.columns.ranked.spec import Ranked
from pgkeras.columns.spec import UNKNOWN, Feature
from pgkeras.columns.text.spec import Text
from pgkeras.columns.text.worker import TextCodec, term_hashes
from pgkeras.protocol import Payload
from pgkeras.worker.data.buffers import Columns
from pgkeras.worker.data.encoder import Encoder

_NEAREST_OF = 16
_LANDMARKS = 256
_RARITY_WEIGHT = 0.5
_CATEGORY_WEIGHT = 0.7
_BLANKED_SHARE = 0.05
"""Of the numbers that are spoilt."""
_LEAST_SPREAD = 0.05
_MOST_COPIED_WIDTH = 1024
_VALUES_AT_ONCE = 256 * 1024
_LESSON_SCALE = 3
"""Gives the lessons about the spread of a standardised target."""


def lessons(encoder: Encoder, columns: Columns, buffer: Payload) -> Columns:
    """They depend only on the buffer, which is a random sample of the table."""
    target, features = encoder.targets[0].part, [codec.part for codec in encoder.features]
    assert isinstance(target, Anomaly)
    random, rows = np.random.default_rng(zlib.crc32(buffer)), len(columns)
    copies = target.copies if sum(feature.width for feature in features) <= _MOST_COPIED_WIDTH else 1
    origins = np.tile(np.arange(rows), copies)
    # The first copy stays whole. If it is the only one, its first half does.
    whole = rows if copies > 1 else (rows + 1) // 2
    changes = random.random((len(features), len(origins))) < random.random(len(origins)) ** 2
    changes[random.integers(len(features), size=len(origins)), np.arange(len(origins))] = True
    changes[:, :whole] = False
    made = []
    for feature, column, changed in zip(features, columns.features, changes, strict=True):
        made.append(column[origins])
        made[-1][changed] = _other_values(feature, column, made[-1][changed], random)
        if _flags_null(feature):
            made[-1][changed & (random.random(len(origins)) < _BLANKED_SHARE)] = np.nan

    remoteness = _distances(_points(encoder, made), origins, min(whole, _LANDMARKS))
    for codec, column, each in zip(encoder.features, columns.features, made, strict=True):
        if isinstance(codec.part, Category):
            remoteness += _rarities(column + 1, len(codec.part.values) + 1)[each + 1]
        elif _flags_null(codec.part):
            remoteness += _rarities(np.isnan(column), 2)[np.isnan(each).astype(int)]
        elif isinstance(codec, TextCodec):
            remoteness += _strangeness(codec, each, whole)
    remoteness += 0.1 * remoteness[:whole].mean() + 1e-3
    logs = np.log(remoteness / np.median(remoteness[:whole]))
    return Columns(made, [(_LESSON_SCALE * logs).astype(np.float32)])


def _flags_null(feature: Feature) -> bool:
    return isinstance(feature, (Number, Ranked)) and feature.flagged


def _rarities(codes: np.ndarray, size: int) -> np.ndarray:
    counts = np.bincount(codes, minlength=size) + 0.5
    return np.asarray(_RARITY_WEIGHT * np.log(counts.max() / counts))


@np.errstate(over="ignore", invalid="ignore")
def _other_values(feature: Feature, column: np.ndarray, own: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Other rows' values, some of them pushed outwards."""
    count = len(own)
    values = column[random.integers(len(column), size=count)]
    if isinstance(feature, Category):
        return np.where(random.random(count) < 0.5, values, random.integers(UNKNOWN, len(feature.values), count))
    if isinstance(feature, Text):
        return np.array([_garbled(text, random) for text in values], object)
    if column.dtype.kind != "f" or (column.ndim > 1 and getattr(feature, "raw", False)) or np.isnan(column).all():
        return values
    if column.ndim > 1:
        values = np.where(random.random(values.shape) < random.random((count, 1)), values, own)
    low, high = np.nanquantile(column, [0.01, 0.99], axis=0)
    reach = np.where(high > low, high - low, np.nanmax(column, axis=0) - np.nanmin(column, axis=0))
    pushes = (random.random(count) < 0.5) * 10 ** random.uniform(-1.3, 0.4, count)
    pushed = values + pushes.reshape(-1, *[1] * (column.ndim - 1)) * reach * random.normal(size=values.shape)
    return np.where(np.isfinite(pushed.astype(column.dtype)), pushed, values)


def _garbled(text: str, random: np.random.Generator) -> str:
    """Half of the texts stay whole. In the others, some share of the words have their characters shuffled."""
    share, words = 2 * random.random() - 1, text.split()
    return " ".join("".join(random.permutation([*word])) if random.random() < share else word for word in words)


def _strangeness(codec: TextCodec, texts: np.ndarray, whole: int) -> np.ndarray:
    """How far the mean rarity of each text's terms is above that of the first `whole`, in their standard deviations."""
    weights, rarities = codec.vocabulary.weights, np.full(len(texts), np.nan)
    of_unknown = weights.max()
    for row, text in enumerate(texts):
        if count := len(hashes := np.unique(term_hashes(text))):
            known = weights[codec.vocabulary.numbers(hashes)]
            rarities[row] = (known.sum() + (count - len(known)) * of_unknown) / count
    usual = rarities[:whole][rarities[:whole] > 0]
    if not len(usual):
        return np.zeros(len(texts))
    return np.asarray(np.fmax(0, (rarities - np.median(usual)) / max(usual.std(), _LEAST_SPREAD * usual.mean())))


def _points(encoder: Encoder, columns: list[np.ndarray]) -> np.ndarray:
    """The features' values, weighted so that one of many numbers does not drown the others."""
    blocks = []
    for codec, slots in zip(encoder.features, encoder.slots(encoder.inputs(Columns(columns, []))), strict=True):
        # A text's flag for a missing one comes first. Its terms count by their rarity instead.
        parts = [slots.values[:, :1]] if isinstance(codec.part, Text) else [slots.values, slots.vectors]
        for values in (each for each in parts if each is not None):
            weight = _CATEGORY_WEIGHT if isinstance(codec.part, Category) else (2 / max(2, values.shape[1])) ** 0.5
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
