"""Totals over a pass, chosen so that they add up across shards. summary.py turns them into metrics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.protocol import Header
from pgkeras.spec.encoding import Classes, Quantity, Target
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.metrics.keras_metric import KerasMetric
from pgkeras.worker.metrics.ranks import ScoreCounts
from pgkeras.worker.model import answers
from pgkeras.worker.model.network import Network


def check_metrics(network: Network, recipe: Recipe) -> None:
    """Before training, refuse a metric that cannot judge this network's outputs."""
    for target, units in zip(network.targets, network.units, strict=True):
        for call in recipe.metrics:
            metric = KerasMetric(call, units, isinstance(target, Classes), recipe.function_table)
            if metric.form.needs_classes and isinstance(target, Quantity):
                raise PgKerasError(
                    INVALID_PARAMETER,
                    f'metric "{call.name}" is for classes, but "{target.name}" is predicted by regression',
                    hint="Pass task := 'classification', or choose metrics such as mape. mae, rmse and r2 are given.",
                )


class Tally:
    """`detailed` adds what only an evaluation reports: the confusion of classes, and the exact AUC."""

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

    def totals(self) -> Header:
        return {"rows": self._rows, "loss": self._loss, "outputs": [tally.totals() for tally in self._outputs]}


class _OutputTally:
    def __init__(self, target: Target, units: int, activation: str, recipe: Recipe, detailed: bool) -> None:
        self._target = target
        self._units = units
        self._activation = activation
        of_classes = isinstance(target, Classes)
        self._metrics = [KerasMetric(call, units, of_classes, recipe.function_table) for call in recipe.metrics]
        self._sums: Counter[str] = Counter()
        self._low, self._high = np.inf, -np.inf
        self._confusion: Counter[tuple[int, int]] | None = Counter() if detailed and of_classes else None
        self._scores = ScoreCounts() if detailed and of_classes and target.width == 2 else None

    def add(self, truth: np.ndarray, output: np.ndarray) -> None:
        if isinstance(self._target, Classes):
            self._add_classes(self._target, truth, output)
        elif isinstance(self._target, Quantity):
            self._add_quantity(self._target, truth, output)
        else:
            self._note_range(output[:, 0] if self._units == 1 else output.argmax(axis=1))
            for metric in self._metrics:
                metric.add(truth, output)

    def totals(self) -> Header:
        return {
            "kind": self._target.KIND,
            "units": self._units,
            "scale": getattr(self._target, "scale", 1.0),
            "sums": self._sums,
            "range": [self._low, self._high],
            "metrics": [metric.state() for metric in self._metrics],
            "confusion": self._confusion and [[*pair, count] for pair, count in self._confusion.items()],
            "scores": self._scores and self._scores.to_json(),
        }

    def _add_classes(self, target: Classes, labels: np.ndarray, output: np.ndarray) -> None:
        probabilities = answers.probabilities(target, output)
        predicted = probabilities.argmax(axis=1)
        known = labels >= 0
        self._note_range(predicted)
        self._count(correct=predicted == labels, unknown=~known)
        if self._confusion is not None:
            self._confusion.update(zip(labels.tolist(), predicted.tolist(), strict=True))
        if self._scores is not None:
            self._scores.add(probabilities[known, 1], labels[known] == 1)
        for metric in self._metrics if known.any() else []:
            as_read = self._as_read_by(metric, target)
            metric.add_classes(labels[known], answers.probabilities(as_read, output[known]))

    def _as_read_by(self, metric: KerasMetric, target: Classes) -> Classes:
        """MADlib's targets have no link, so there only a metric's own argument says that the output is logits."""
        if metric.call.arguments.get("from_logits") and self._activation not in ("sigmoid", "softmax"):
            return replace(target, link="sigmoid" if self._units == 1 else "softmax")
        return target

    def _add_quantity(self, target: Quantity, truth: np.ndarray, output: np.ndarray) -> None:
        actual = truth[:, 0].astype(np.float64)
        error = actual - output[:, 0]
        self._note_range(output[:, 0])
        self._count(absolute=np.abs(error), squared=error**2, actual=actual, actual_squared=actual**2)
        for metric in self._metrics:
            # Keras counts in float32, in which a large mean would swallow a small spread.
            as_read = replace(target, mean=0.0) if metric.form.ignores_a_shift else target
            metric.add(answers.linked(as_read, truth), answers.linked(as_read, output))

    def _note_range(self, answer: np.ndarray) -> None:
        self._low = min(self._low, float(answer.min()))
        self._high = max(self._high, float(answer.max()))

    def _count(self, **terms: np.ndarray) -> None:
        self._sums.update({name: values.sum().item() for name, values in terms.items()})
