"""An array that the output should equal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.vector.spec import Vector
from pgkeras.columns.worker import fields
from pgkeras.columns.worker.codecs import Counts, Metric, Metrics, TargetCodec, Tensor


class VectorCodec(TargetCodec[Vector]):
    @property
    def field_type(self) -> np.dtype:
        return fields.elements(self.part.width)

    def read(self, field: np.ndarray) -> np.ndarray:
        return fields.read_elements(self.part.name, field)

    def export(self, output: Tensor) -> Tensor:
        from keras import layers

        return layers.Activation("linear")(output)

    def counts(self, metrics: Sequence[Metric], activation: str, detailed: bool) -> Counts:
        return _Counts(metrics)

    @staticmethod
    def summarise(shards: Sequence[dict[str, Any]], rows: float) -> tuple[Metrics, Metrics]:
        return {}, {}


class _Counts:
    def __init__(self, metrics: Sequence[Metric]) -> None:
        self._metrics = metrics

    def add(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> np.ndarray:
        for metric in self._metrics:
            metric.add(truth, output, weights)
        return output

    def totals(self) -> dict[str, Any]:
        return {}


CODEC = VectorCodec
