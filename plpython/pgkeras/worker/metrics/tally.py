"""Totals over a pass, chosen so that they add up across shards. summary.py turns them into metrics."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pgkeras.columns.spec import Target
from pgkeras.columns.worker.codecs import target_codec
from pgkeras.errors import INVALID_PARAMETER, PgKerasError
from pgkeras.spec.messages.passes import Totals
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.metrics.baseline import Guess
from pgkeras.worker.metrics.choosing import metric_for
from pgkeras.worker.metrics.units import loss_as_metrics


class ScoredNetwork(Protocol):
    """What scoring needs of a network, which Keras or numpy may run."""

    targets: list[Target]
    units: list[int]
    example_units: list[int]
    activations: list[str]

    def score(self, recipe: Recipe, inputs: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Return each row's loss, penalties included, and then the outputs."""


def check_metrics(network: ScoredNetwork, recipe: Recipe) -> None:
    """Before training, refuse a metric that does not suit this network's outputs."""
    from pgkeras.worker.metrics.keras_metric import KerasMetric

    for target, units in zip(network.targets, network.example_units, strict=True):
        codec = target_codec(target).of_example
        for call in recipe.metrics:
            metric = KerasMetric(call, units, codec.HOLDS_CLASS_NUMBERS, recipe.function_table)
            if metric.form.needs_classes and not codec.TAKES_CLASS_METRICS:
                raise PgKerasError(
                    INVALID_PARAMETER,
                    f'metric "{call.name}" is for classes, but "{target.name}" is predicted by regression',
                    hint="Pass task := 'classification', or choose metrics such as mape. mae, rmse and r2 are given.",
                )


class Tally:
    """The totals of a pass.

    `detailed` adds what only an evaluation reports, such as the confusion and the exact AUC.
    """

    def __init__(self, targets: Sequence[Target], network: ScoredNetwork, recipe: Recipe, detailed: bool) -> None:
        self._outputs = [
            _OutputTally(target, units, activation, recipe, detailed)
            for target, units, activation in zip(targets, network.example_units, network.activations, strict=True)
        ]
        self._codecs, self._detailed = [target_codec(target) for target in targets], detailed
        self._rows = 0
        self._loss = self._weight = self._loss_weight = 0.0
        self._sums = np.zeros((2, 0 if self._codecs[0].scales is None else targets[0].width))
        """For a regression, these are the weighted sums of the truths and of the predictions in the loss."""

    def in_loss(self, truths: Sequence[np.ndarray]) -> np.ndarray:
        """Return a mask of the rows that the loss covers. In a fit, only the other metrics cover outliers."""
        covered = known_rows(truths)
        inliers = None if self._detailed else self._codecs[0].inliers(truths[0])
        return covered if inliers is None or not inliers.any() else covered & inliers

    def add(
        self, loss_sum: float, truths: Sequence[np.ndarray], outputs: Sequence[np.ndarray], weights: np.ndarray
    ) -> None:
        """Count some rows. `loss_sum` is weighted, and covers the rows that are `in_loss`."""
        loss_weights = weights * self.in_loss(truths)
        self._rows += len(weights)
        self._weight += float(weights.sum())
        self._loss_weight += float(loss_weights.sum())
        if self._sums.size:
            self._sums += [loss_weights @ truths[0], loss_weights @ self._codecs[0].limited(outputs[0])]
        self._loss += loss_sum if all(np.isfinite(output).all() for output in outputs) else np.nan
        for tally, truth, output in zip(self._outputs, truths, outputs, strict=True):
            tally.add(truth, output, weights)

    def totals(self) -> Totals:
        return {
            "rows": self._rows,
            "weight": self._weight,
            "loss": self._loss,
            "loss_weight": self._loss_weight,
            "sums": self._sums.tolist(),
            "outputs": [tally.totals() for tally in self._outputs],
        }


class _OutputTally:
    def __init__(self, target: Target, units: int, activation: str, recipe: Recipe, detailed: bool) -> None:
        self._of_rows = target_codec(target)
        codec = self._of_rows.of_example
        self._kind = codec.part.KIND
        self._weight = 0.0
        self._units = units
        calls = [*recipe.metrics, *loss_as_metrics(recipe.loss, codec.scales)]
        self._metrics = [metric_for(call, units, codec.HOLDS_CLASS_NUMBERS, recipe.function_table) for call in calls]
        self._counts = codec.counts(self._metrics, activation, detailed)
        self._guess = Guess(codec, units, recipe.loss) if detailed else None
        self._lowest = self._highest = np.empty((0, 0))

    def add(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> None:
        truth, output, weights = self._of_rows.examples(truth, output, weights)
        if not len(weights):
            return
        self._weight += float(weights.sum())
        if self._guess:
            self._guess.add(truth, weights)
        answers = self._counts.add(truth, output, weights).reshape(len(output), -1).astype(np.float64)
        self._lowest = np.min([answers.min(axis=0), *self._lowest], axis=0, keepdims=True)
        self._highest = np.max([answers.max(axis=0), *self._highest], axis=0, keepdims=True)

    def totals(self) -> Totals:
        return {
            "kind": self._kind,
            "units": self._units,
            "weight": self._weight,
            "counts": self._counts.totals(),
            "guess": self._guess and self._guess.totals(),
            "extreme_answers": [*self._lowest.tolist(), *self._highest.tolist()],
            "metrics": [metric.state() for metric in self._metrics],
        }


def known_rows(truths: Sequence[np.ndarray]) -> np.ndarray:
    """Return a mask of the rows that have only classes that training saw."""
    known = np.ones(len(truths[0]), bool)
    for truth in truths:
        if truth.ndim == 1:
            known &= truth >= 0
    return known
