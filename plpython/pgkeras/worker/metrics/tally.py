"""Totals over a pass, chosen so that they add up across shards. summary.py turns them into metrics."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pgkeras.protocol import Header
from pgkeras.spec.encoding import Classes, Quantity, Target
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.metrics.ranks import ScoreCounts
from pgkeras.worker.model import answers, compiling
from pgkeras.worker.model.network import is_sparse


class Tally:
    def __init__(self, targets: Sequence[Target], units: Sequence[int], recipe: Recipe, detailed: bool) -> None:
        self._outputs = [_OutputTally(*each, recipe, detailed) for each in zip(targets, units, strict=True)]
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
    def __init__(self, target: Target, units: int, recipe: Recipe, detailed: bool) -> None:
        self._target = target
        self._units = units
        self._metrics = [
            (call, compiling.make_metric(call, units, is_sparse(call), recipe.function_table))
            for call in recipe.metrics
        ]
        self._sums: Counter[str] = Counter()
        self._low, self._high = np.inf, -np.inf
        self._confusion: Counter[tuple[int, int]] | None = (
            Counter() if detailed and isinstance(target, Classes) else None
        )
        self._scores = ScoreCounts() if self._confusion is not None and target.width == 2 else None

    def add(self, truth: np.ndarray, output: np.ndarray) -> None:
        target = self._target
        if isinstance(target, Classes):
            answer = self._add_classes(truth, answers.probabilities(target, output))
            truth, output = truth[truth >= 0], output[truth >= 0]
        else:
            answer = output[:, 0] if self._units == 1 else output.argmax(axis=1)
        if isinstance(target, Quantity):
            actual = truth[:, 0].astype(np.float64)
            error = actual - answer
            self._count(absolute=np.abs(error), squared=error**2, actual=actual, actual_squared=actual**2)
            truth = answers.linked(target, truth)
        self._low, self._high = min(self._low, float(answer.min())), max(self._high, float(answer.max()))
        for call, metric in self._metrics if len(truth) else []:
            one_hot = isinstance(target, Classes) and self._units > 1 and not is_sparse(call)
            given = np.arange(self._units) == truth[:, None] if one_hot else truth.reshape(len(truth), -1)
            metric.update_state(given.astype(np.float32), answers.linked(target, output).astype(np.float32))

    def totals(self) -> Header:
        return {
            "kind": self._target.KIND,
            "units": self._units,
            "scale": getattr(self._target, "scale", 1.0),
            "sums": self._sums,
            "range": [self._low, self._high],
            "metrics": [[variable.numpy().tolist() for variable in metric.variables] for _, metric in self._metrics],
            "confusion": self._confusion and [[*pair, count] for pair, count in self._confusion.items()],
            "scores": self._scores and self._scores.to_json(),
        }

    def _add_classes(self, truth: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        predicted = np.asarray(probabilities.argmax(axis=1))
        self._count(correct=predicted == truth, unknown=truth < 0)
        if self._confusion is not None:
            self._confusion.update(zip(truth.tolist(), predicted.tolist(), strict=True))
        if self._scores is not None:
            self._scores.add(probabilities[truth >= 0, 1], truth[truth >= 0] == 1)
        return predicted

    def _count(self, **terms: np.ndarray) -> None:
        self._sums.update({name: values.sum().item() for name, values in terms.items()})
