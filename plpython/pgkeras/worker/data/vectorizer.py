"""Turning columns into a network's inputs and truths. Training and every form of prediction come through here."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.worker.codecs import Slots, feature_codec, target_codec
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.networks.inputs.registry import GROUPS
from pgkeras.spec.encoding import Encoding
from pgkeras.worker.data.buffers import Columns


class Vectorizer:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._shapes = encoding.input_shapes
        self._widths = [[feature.width_in(group) for feature in encoding.network_features] for group in GROUPS]
        self._key_count = len(encoding.group_keys)
        self.input_count = len(self._shapes)
        self.features = [feature_codec(feature) for feature in encoding.features]
        self.targets = [target_codec(target) for target in encoding.targets]
        self._places = {feature.name: place for place, feature in enumerate(encoding.features)}
        self._ragged = {number: encoding.input_features[number][0].name for number in encoding.ragged_inputs}
        self._one_row: tuple[list[np.ndarray], list[Slots]] | None = None

    def inputs(self, columns: Columns) -> list[np.ndarray]:
        """Encode rows. If groups have networks of their own, one more input has the codes of the rows' keys."""
        rows = len(columns)
        if columns.scaled:
            return [column.reshape(rows, *shape) for column, shape in zip(columns.features, self._shapes, strict=True)]
        inputs = self._room(rows, columns.features)
        if self._encoding.groups:
            inputs.append(np.empty((rows, self._key_count), np.float32))
        for codec, column, slots in zip(self.features, columns.features, self.slots(inputs), strict=True):
            codec.encode(column, slots)
        return inputs

    def inputs_of_row(self, entries: Sequence[Any]) -> list[np.ndarray]:
        """Encode one row. The next call overwrites the arrays that this one returns."""
        if self._one_row is None or self._ragged:
            room = self._room(1, entries)
            self._one_row = room, self.slots(room)
        inputs, each_slots = self._one_row
        for codec, entry, slots in zip(self.features, entries, each_slots, strict=True):
            codec.encode_one(entry, slots)
        return inputs

    def truths(self, columns: Columns) -> list[np.ndarray]:
        for codec, column in zip(self.targets, columns.targets, strict=True):
            if name := codec.part.follows:
                steps = self.features[self._places[name]].step_counts(columns.features[self._places[name]])
                if (codec.step_counts(column) != steps).any():
                    message = f'column "{codec.part.name}" should have a label for each step of "{name}"'
                    raise PgKerasError(DATA_EXCEPTION, f"{message}, but their lengths differ in a row")
        if self._encoding.groups:  # A group's scale may be far finer than that of all the rows.
            return [self.targets[0].exact_truths(columns.targets[0])]
        return [codec.truths(column) for codec, column in zip(self.targets, columns.targets, strict=True)]

    def cropped(self, columns: Columns) -> Columns:
        """Cut each sequence to the length of the longest training row, so that any buffers can be joined."""
        features, targets = (
            [codec.cropped(column) for codec, column in zip(codecs, side, strict=True)]
            for codecs, side in ((self.features, columns.features), (self.targets, columns.targets))
        )
        return Columns(features, targets, columns.scaled, columns.extras)

    def without_outliers(self, columns: Columns) -> Columns:
        """Drop the rows whose target is an outlier, since they would dominate the loss."""
        for codec, column in zip(self.targets, columns.targets, strict=True):
            kept = codec.inliers(codec.truths(column))
            if kept is not None and kept.any() and not kept.all():
                return columns.taken(kept)
        return columns

    def slots(self, inputs: Sequence[np.ndarray]) -> list[Slots]:
        """Return views of each feature's share of the inputs."""
        inputs, extra = inputs[: self.input_count], inputs[self.input_count :]
        keys = extra[0] if extra else np.empty((len(inputs[0]), 0), inputs[0].dtype)
        return [*(Slots(keys[:, place : place + 1]) for place in range(self._key_count)), *self._network_slots(inputs)]

    def _network_slots(self, inputs: Sequence[np.ndarray]) -> list[Slots]:
        if not self._encoding.joined:
            return [
                Slots(view)
                for each, features in zip(inputs, self._encoding.input_features, strict=True)
                for view in _split(each.reshape(len(each), -1), [feature.width for feature in features])
            ]
        remaining, shares = iter(inputs), []
        for widths in self._widths:
            whole = next(remaining) if sum(widths) else inputs[0][:, :0]
            shares.append(_split(whole, widths))
        return [Slots(*views) for views in zip(*shares, strict=True)]

    def _room(self, rows: int, columns: Sequence[Any]) -> list[np.ndarray]:
        """Allocate the inputs.

        A sequence's input has as many steps as its column, or its one entry, has been padded to.
        """
        shapes = list(self._shapes)
        for number, name in self._ragged.items():
            step_shape = shapes[number][1:]
            shapes[number] = (columns[self._places[name]].shape[-1] // math.prod(step_shape), *step_shape)
        return [np.empty((rows, *shape), np.float32) for shape in shapes]


def _split(whole: np.ndarray, widths: Sequence[int]) -> list[np.ndarray]:
    return np.hsplit(whole, np.cumsum(widths[:-1], dtype=int))


class FlatRows:
    """A network's inputs joined into one row of numbers, in which each feature has its own positions."""

    def __init__(self, encoding: Encoding) -> None:
        self._shapes = encoding.input_shapes
        self._ends = np.cumsum([math.prod(shape) for shape in self._shapes])
        self.width = int(self._ends[-1])
        self.owners = np.empty(self.width, np.intp)
        """This is the feature at each position."""
        for feature, slots in enumerate(Vectorizer(encoding).slots(self.split(np.arange(self.width)[None]))):
            for positions in slots:
                if positions is not None:
                    self.owners[positions[0]] = feature

    def join(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        return np.hstack([each.reshape(len(each), -1) for each in inputs])

    def cropped(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Cut each sequence to the steps that a row has room for."""
        return [each[:, : shape[0]] for each, shape in zip(inputs, self._shapes, strict=True)]

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        blocks = np.hsplit(rows, self._ends[:-1])
        return [block.reshape(len(rows), *shape) for block, shape in zip(blocks, self._shapes, strict=True)]

    def narrowest(self, most: int) -> np.ndarray:
        """Return at most `most` positions, with those of numbers and categories before those of arrays."""
        return np.argsort(np.bincount(self.owners)[self.owners], kind="stable")[:most]
