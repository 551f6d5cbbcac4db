"""What the kinds of target that are numbers share: their units, and the metrics mae, rmse and r2."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.number.worker import exact
from pgkeras.columns.worker.codecs import AnyTarget, Counts, Metric, Metrics, TargetCodec, Tensor
from pgkeras.spec.metrics import regression_errors

_FARTHEST = 1e15
"""An outlier's loss must stay finite in float32, so that a weight of 0 cancels it."""


class RegressionCodec(TargetCodec[AnyTarget]):
    TAKES_CLASS_METRICS = False
    scales: np.ndarray

    def __init__(self, part: AnyTarget, means: Sequence[float], scales: Sequence[float]) -> None:
        super().__init__(part)
        self.means, self.scales = exact(means), exact(scales)

    def truths(self, column: np.ndarray) -> np.ndarray:
        return self.exact_truths(column).astype(np.float32)

    def exact_truths(self, column: np.ndarray) -> np.ndarray:
        scaled = (column.reshape(len(column), -1) - self.means) / self.scales
        return np.asarray(np.clip(scaled, -_FARTHEST, _FARTHEST))

    def limited(self, output: np.ndarray) -> np.ndarray:
        limits = self.part.limits
        return np.clip(output, (limits.low - self.means) / self.scales, (limits.high - self.means) / self.scales)

    def values(self, output: np.ndarray) -> np.ndarray:
        return np.asarray(output * self.scales + self.means)

    def export(self, output: Tensor) -> Tensor:
        from keras import ops

        return ops.cast(output, "float64") * self.scales + self.means

    def counts(self, metrics: Sequence[Metric], activation: str, detailed: bool) -> Counts:
        return _Counts(self, metrics)

    @staticmethod
    def summarise(shards: Sequence[dict[str, Any]], rows: float) -> tuple[Metrics, Metrics]:
        absolute, squared, actual, actual_squared = np.apply_along_axis(math.fsum, 0, [each["sums"] for each in shards])
        spread = actual_squared - actual**2 / rows
        spread[spread <= 1e-12 * actual_squared] = 0  # A constant target leaves only rounding errors.
        return regression_errors(rows, absolute.tolist(), squared.tolist(), spread.tolist(), shards[0]["scales"]), {}


class _Counts:
    def __init__(self, codec: RegressionCodec[Any], metrics: Sequence[Metric]) -> None:
        self._codec = codec
        self._metrics = metrics
        self._sums = np.zeros((4, len(codec.scales)))
        self._covered = 0.0

    def add(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> np.ndarray:
        actual, output = truth.astype(np.float64), self._codec.limited(output)
        error = actual - output
        self._sums += [weights @ terms for terms in (np.abs(error), error**2, actual, actual**2)]
        self._covered += float(weights @ (error <= 0).mean(axis=1))
        for metric in self._metrics:
            # Keras counts in float32, in which a large mean would swallow a small spread.
            means = 0 if metric.form.ignores_a_shift else self._codec.means
            metric.add(truth * self._codec.scales + means, output * self._codec.scales + means, weights)
        return output

    def totals(self) -> dict[str, Any]:
        return {"sums": self._sums.tolist(), "scales": self._codec.scales.tolist(), "covered": self._covered}
