"""The anomaly score. task.py makes its training examples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.number.worker import exact
from pgkeras.columns.worker import fields
from pgkeras.columns.worker.codecs import Counts, Metric, Metrics, TargetCodec, Tensor
from pgkeras.tasks.anomaly.spec import Anomaly


class AnomalyCodec(TargetCodec[Anomaly]):
    TAKES_CLASS_METRICS = False
    field_type = fields.NUMBER

    def read(self, field: np.ndarray) -> np.ndarray:
        return field.astype(np.float32)

    def truths(self, column: np.ndarray) -> np.ndarray:
        return column[:, None]

    def values(self, output: np.ndarray) -> np.ndarray:
        """Return the scores as float64, so that extreme anomalies keep their order."""
        return np.asarray(np.exp(-np.logaddexp(0, (exact(self.part.centre) - output) / self.part.spread)))

    def answers(self, output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.values(output)[:, 0], np.full(len(output), np.nan)

    def export(self, output: Tensor) -> Tensor:
        from keras import ops

        return ops.sigmoid((ops.cast(output, "float64") - exact(self.part.centre)) / exact(self.part.spread))

    def counts(self, metrics: Sequence[Metric], activation: str, detailed: bool) -> Counts:
        return _NoCounts()

    @staticmethod
    def summarise(shards: Sequence[dict[str, Any]], rows: float) -> tuple[Metrics, Metrics]:
        return {}, {}


class _NoCounts:
    def add(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return output

    def totals(self) -> dict[str, Any]:
        return {}


CODEC = AnomalyCodec
