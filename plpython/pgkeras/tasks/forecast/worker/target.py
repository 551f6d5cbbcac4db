"""A forecaster's target, as the training loop sees it. examples.py reads its buffers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.worker.codecs import Counts, Metric, Metrics, TargetCodec, Tensor
from pgkeras.tasks.forecast.spec.forecast import MEMBERS, QUANTILES, Forecast, wrong_use


class ForecastCodec(TargetCodec[Forecast]):
    @property
    def field_type(self) -> np.dtype:
        raise wrong_use("the model")

    def read(self, field: np.ndarray) -> np.ndarray:
        raise wrong_use("the model")

    def export(self, output: Tensor) -> Tensor:
        raise wrong_use("the model")

    def counts(self, metrics: Sequence[Metric], activation: str, detailed: bool) -> Counts:
        return _Counts()

    @staticmethod
    def summarise(shards: Sequence[dict[str, Any]], rows: float) -> tuple[Metrics, Metrics]:
        errors, values = (sum(shard[key] for shard in shards) for key in ("errors", "values"))
        return ({"mase": errors / values} if values else {}), {}


class _Counts:
    def __init__(self) -> None:
        self._errors, self._values = 0.0, 0

    def add(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> np.ndarray:
        values, counted = np.hsplit(truth, 2)
        middle = output.reshape(len(output), MEMBERS, len(QUANTILES), -1)[:, :, 1].mean(axis=1)
        self._errors += float((np.abs(middle - values) * counted).sum(dtype=np.float64))
        self._values += int(np.count_nonzero(counted))
        return np.asarray(middle[:, 0])

    def totals(self) -> dict[str, Any]:
        return {"errors": self._errors, "values": self._values}


CODEC = ForecastCodec
