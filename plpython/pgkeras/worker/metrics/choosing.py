"""Computing a metric in numpy if it has a formula there, and otherwise in Keras."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pgkeras.spec import row_formulas
from pgkeras.spec.calls import Call
from pgkeras.worker import custom, runtime
from pgkeras.worker.metrics.metric import Metric


def metric_for(call: Call, units: int, of_classes: bool, function_table: str | None) -> Metric:
    if not custom.find(function_table, call.name) and (formula := row_formulas.find_metric(call, units, np)):
        return _Mean(call, formula, units, of_classes)
    runtime.require_keras()
    from pgkeras.worker.metrics.keras_metric import KerasMetric

    return KerasMetric(call, units, of_classes, function_table)


class _Mean(Metric):
    def __init__(self, call: Call, formula: partial[np.ndarray], units: int, of_classes: bool) -> None:
        super().__init__(call, formula.func.__name__, units)
        if of_classes:
            formula.keywords.pop("from_logits", None)
        self._formula = formula
        self._total = self._weight = 0.0

    def add(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> None:
        values = self._formula(truth.astype(np.float64), output.astype(np.float64))
        self._total += float(weights @ values.reshape(len(weights), -1).mean(axis=1))
        self._weight += float(weights.sum())

    def state(self) -> list[Any]:
        return [self._total, self._weight]

    def value_of(self, states: Sequence[list[Any]]) -> float:
        total, weight = np.sum(states, axis=0).tolist()
        return float(total / weight) if weight else 0.0
