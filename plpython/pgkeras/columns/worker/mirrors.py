"""Measuring whether an image's target survives mirroring, as a cat's does and an arrow's direction does not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pgkeras.columns.worker.codecs import Measurer

_MOST_ROWS = 1000
_NEIGHBOURS = 5
_CELLS = 4
"""An image is described on a grid with this many cells on each side."""


class MirrorMeasurer:
    """A measurer that compares an image's target with those of its nearest neighbours, and of its mirror image's.

    `as_images` turns a column into the shape (rows, height, width, channels). The report extends that of `other`.
    """

    def __init__(self, as_images: Callable[[np.ndarray], np.ndarray], other: Measurer | None = None) -> None:
        self._as_images, self._other = as_images, other
        self._plain: list[np.ndarray] = []
        self._mirrored: list[np.ndarray] = []
        self._targets: list[np.ndarray] = []

    def add(self, column: np.ndarray) -> None:
        if self._other:
            self._other.add(column)

    def add_with_target(self, column: np.ndarray, target: np.ndarray) -> None:
        self.add(column)
        if room := _MOST_ROWS - sum(map(len, self._plain)):
            images = self._as_images(column[:room]).astype(np.float32)
            self._plain.append(_described(images))
            self._mirrored.append(_described(images[:, :, ::-1]))
            self._targets.append(target[:room])

    def report(self) -> dict[str, Any]:
        """Report the `gain` over chance and the `harm` of mirroring, each as a sum over the rows with its variance."""
        plain, mirrored = np.concatenate(self._plain), np.concatenate(self._mirrored)
        targets, rows = np.concatenate(self._targets), len(plain)
        if targets.ndim == 1 and targets.dtype.kind == "i":  # These are the numbers of classes.
            targets = targets[:, None] == np.unique(targets)
        has_labels = bool(np.isin(targets, (0, 1)).all())
        gains = harms = np.zeros(1)
        if rows > 2 * _NEIGHBOURS:
            targets = targets.reshape(rows, -1).astype(np.float64)
            if not has_labels:  # Ranks give every output the same scale, and outliers no weight.
                targets = np.column_stack([np.searchsorted(np.sort(each), each) / rows for each in targets.T])
            gaps = _squared_distances(targets, targets)
            scale = plain.std(axis=0).mean(axis=(0, 1)) + 1e-12
            plain, mirrored = ((each / scale).reshape(rows, -1).astype(np.float64) for each in (plain, mirrored))

            def errors(queries: np.ndarray) -> np.ndarray:
                distances = _squared_distances(queries, plain)
                np.fill_diagonal(distances, np.inf)
                nearest = np.argsort(distances, axis=1, kind="stable")[:, :_NEIGHBOURS]
                return np.asarray(np.take_along_axis(gaps, nearest, axis=1).mean(axis=1))

            when_mirrored = errors(mirrored)
            gains, harms = gaps.sum(axis=1) / (rows - 1) - when_mirrored, when_mirrored - errors(plain)
        return {
            **(self._other.report() if self._other else {}),
            "gain": [float(gains.sum()), float(len(gains) * gains.var())],
            "harm": [float(harms.sum()), float(len(harms) * harms.var())],
            "has_labels": has_labels,
        }


def _described(images: np.ndarray) -> np.ndarray:
    """Return each cell's mean colour, and the strength of its edges that face each of eight directions."""
    down, right = np.gradient(images.mean(axis=3), axis=(1, 2))
    slopes = np.stack([down, right, down + right, down - right], axis=3)
    planes = np.concatenate([images, np.maximum(slopes, 0), np.maximum(-slopes, 0)], axis=3)
    for axis in 1, 2:
        planes = np.stack([cells.mean(axis=axis) for cells in np.array_split(planes, _CELLS, axis)], axis)
    return planes


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = first - second.mean(axis=0), second - second.mean(axis=0)
    return np.asarray(np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1) - 2 * first @ second.T)
