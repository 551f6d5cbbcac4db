"""Totals over a pass, chosen so that they add up across shards. summary.py turns them into metrics."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pgkeras.columns.spec import Target
from pgkeras.columns.worker.codecs import target_codec
from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.spec.messages.passes import Totals
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.metrics.baseline import Guess
from pgkeras.worker.metrics.keras_metric import KerasMetric
from pgkeras.worker.metrics.units import loss_as_metrics
from pgkeras.worker.model.network import Network


def check_metrics(network: Network, recipe: Recipe) -> None:
    """Before training, refuse a metric that does not suit this network's outputs."""
    for target, units in zip(network.targets, network.units, strict=True):
        codec = target_codec(target)
        for call in recipe.metrics:
            metric = KerasMetric(call, units, codec.HOLDS_CLASS_NUMBERS, recipe.function_table)
            if metric.form.needs_classes and not codec.TAKES_CLASS_METRICS:
                raise PgKerasError(
                    INVALID_PARAMETER,
                    f'metric "{call.name}" is for classes, but "{target.name}" is predicted by regression',
                    hint="Pass task := 'classification', or choose metrics such as mape. mae, rmse and r2 are given.",
                )


class Tally:
    """`detailed` adds what only an evaluation reports, such as the confusion of classes and the exact AUC."""

    def __init__(self, targets: Sequence[Target], network: Network, recipe: Recipe, detailed: bool) -> None:
        self._outputs = [
            _OutputTally(target, units, activation, recipe, detailed)
            for target, units, activation in zip(targets, network.units, network.activations, strict=True)
        ]
        self._rows = 0
        self._loss = 0.0

    def add(self, loss_sum: float, truths: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        self._rows += len(outputs[0])
        self._loss += loss_sum if all(np.isfinite(output).all() for output in outputs) else np.nan
        for tally, truth, output in zip(self._outputs, truths, outputs, strict=True):
            tally.add(truth, output)

    def totals(self) -> Totals:
        return {"rows": self._rows, "loss": self._loss, "outputs": [tally.totals() for tally in self._outputs]}


class _OutputTally:
    def __init__(self, target: Target, units: int, activation: str, recipe: Recipe, detailed: bool) -> None:
        codec = target_codec(target)
        self._kind = target.KIND
        self._units = units
        calls = [*recipe.metrics, *loss_as_metrics(recipe.loss, codec.scales)]
        self._metrics = [KerasMetric(call, units, codec.HOLDS_CLASS_NUMBERS, recipe.function_table) for call in calls]
        self._counts = codec.counts(self._metrics, activation, detailed)
        self._guess = Guess(codec, units, recipe.loss) if detailed else None
        self._lowest = self._highest = np.empty((0, 0))

    def add(self, truth: np.ndarray, output: np.ndarray) -> None:
        if self._guess:
            self._guess.add(truth)
        answers = self._counts.add(truth, output).reshape(len(output), -1).astype(np.float64)
        self._lowest = np.min([answers.min(axis=0), *self._lowest], axis=0, keepdims=True)
        self._highest = np.max([answers.max(axis=0), *self._highest], axis=0, keepdims=True)

    def totals(self) -> Totals:
        return {
            "kind": self._kind,
            "units": self._units,
            "counts": self._counts.totals(),
            "guess": self._guess and self._guess.totals(),
            "extreme_answers": [*self._lowest.tolist(), *self._highest.tolist()],
            "metrics": [metric.state() for metric in self._metrics],
        }
