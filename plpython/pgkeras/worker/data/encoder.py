"""Columns to a network's inputs and truths. Training and every form of prediction come through here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.worker.codecs import Slots, feature_codec, target_codec
from pgkeras.spec.encoding import Encoding
from pgkeras.worker.data.buffers import Columns


class Encoder:
    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._shapes = encoding.input_shapes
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
        """The next call overwrites them."""
        if self._one_row is None:
            room = self._room(1)
            self._one_row = room, self.slots(room)
        inputs, each_slots = self._one_row
        for codec, entry, slots in zip(self.features, entries, each_slots, strict=True):
            codec.encode_one(entry, slots)
        return inputs

    def truths(self, columns: Columns) -> list[np.ndarray]:
        return [codec.truths(column) for codec, column in zip(self.targets, columns.targets, strict=True)]

    def without_wild_rows(self, columns: Columns) -> Columns:
        """Those whose target lies far outside the rest would decide the loss alone."""
        for codec, column in zip(self.targets, columns.targets, strict=True):
            tame = codec.tame_rows(column)
            if tame is not None and tame.any() and not tame.all():
                return Columns([each[tame] for each in columns.features], [each[tame] for each in columns.targets])
        return columns

    def slots(self, inputs: Sequence[np.ndarray]) -> list[Slots]:
        """Views of each feature's share of the inputs."""
        if not self._encoding.joined:
            return [Slots(each.reshape(len(each), -1)) for each in inputs]
        features, remaining = self._encoding.features, iter(inputs)
        shares = []
        for widths in zip(*(feature.widths for feature in features), strict=True):
            whole = next(remaining) if sum(widths) else inputs[0][:, :0]
            shares.append(np.hsplit(whole, np.cumsum(widths[:-1], dtype=int)))
        return [Slots(*views) for views in zip(*shares, strict=True)]

    def _room(self, rows: int) -> list[np.ndarray]:
        return [np.empty((rows, *shape), np.float32) for shape in self._shapes]
