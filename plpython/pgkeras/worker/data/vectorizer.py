"""Columns to a network's inputs and truths. Training and every form of prediction come through here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.worker.codecs import Slots, feature_codec, target_codec
from pgkeras.networks.inputs.registry import GROUPS
from pgkeras.spec.encoding import Encoding
from pgkeras.worker.data.buffers import Columns


class Vectorizer:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._shapes = encoding.input_shapes
        self._widths = [[feature.width_in(group) for feature in encoding.features] for group in GROUPS]
        self.features = [feature_codec(feature) for feature in encoding.features]
        self.targets = [target_codec(target) for target in encoding.targets]
        self._one_row: tuple[list[np.ndarray], list[Slots]] | None = None

    def inputs(self, columns: Columns) -> list[np.ndarray]:
        rows = len(columns)
        if columns.scaled:
            return [column.reshape(rows, *shape) for column, shape in zip(columns.features, self._shapes, strict=True)]
        inputs = self._room(rows)
        for codec, column, slots in zip(self.features, columns.features, self.slots(inputs), strict=True):
            codec.encode(column, slots)
        return inputs

    def inputs_of_row(self, entries: Sequence[Any]) -> list[np.ndarray]:
        """The next call overwrites the arrays that this one returns."""
        if self._one_row is None:
            room = self._room(1)
            self._one_row = room, self.slots(room)
        inputs, each_slots = self._one_row
        for codec, entry, slots in zip(self.features, entries, each_slots, strict=True):
            codec.encode_one(entry, slots)
        return inputs

    def truths(self, columns: Columns) -> list[np.ndarray]:
        return [codec.truths(column) for codec, column in zip(self.targets, columns.targets, strict=True)]

    def without_outliers(self, columns: Columns) -> Columns:
        """Drop the rows whose target is an outlier, since they would dominate the loss."""
        for codec, column in zip(self.targets, columns.targets, strict=True):
            kept = codec.inliers(codec.truths(column))
            if kept is not None and kept.any() and not kept.all():
                return columns.taken(kept)
        return columns

    def slots(self, inputs: Sequence[np.ndarray]) -> list[Slots]:
        """Views of each feature's share of the inputs."""
        if not self._encoding.joined:
            return [Slots(each.reshape(len(each), -1)) for each in inputs]
        remaining, shares = iter(inputs), []
        for widths in self._widths:
            whole = next(remaining) if sum(widths) else inputs[0][:, :0]
            shares.append(np.hsplit(whole, np.cumsum(widths[:-1], dtype=int)))
        return [Slots(*views) for views in zip(*shares, strict=True)]

    def _room(self, rows: int) -> list[np.ndarray]:
        return [np.empty((rows, *shape), np.float32) for shape in self._shapes]


class FlatRows:
    """A network's inputs joined into one row of numbers, in which each feature has its own positions."""

    def __init__(self, encoding: Encoding) -> None:
        self._shapes = encoding.input_shapes
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes])
        self.width = int(self._ends[-1])
        self.owners = np.empty(self.width, np.intp)
        """The feature at each position."""
        for feature, slots in enumerate(Vectorizer(encoding).slots(self.split(np.arange(self.width)[None]))):
            for positions in slots:
                if positions is not None:
                    self.owners[positions[0]] = feature

    def join(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return np.hstack([each.reshape(len(each), -1) for each in inputs])

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        blocks = np.hsplit(rows, self._ends[:-1])
        return [block.reshape(len(rows), *shape) for block, shape in zip(blocks, self._shapes, strict=True)]

    def narrowest(self, most: int) -> np.ndarray:
        """Return at most `most` positions, with those of numbers and categories before those of arrays."""
        return np.argsort(np.bincount(self.owners)[self.owners], kind="stable")[:most]
