"""A label to predict. Its column holds class numbers, with UNKNOWN for a class that training did not see."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.worker import fields
from pgkeras.columns.worker.codecs import Counts, Metric, Metrics, TargetCodec, Tensor
from pgkeras.columns.worker.ranks import ScoreCounts

_TINY = 1e-30
_BELOW_ONE = 2**-25
"""Half of the least that a float32 can be below 1."""


class ClassesCodec(TargetCodec[Classes]):
    HOLDS_CLASS_NUMBERS = True
    field_type = fields.CODE

    def read(self, field: np.ndarray) -> np.ndarray:
        return field.astype(np.int32)

    def values(self, output: np.ndarray) -> np.ndarray:
        """A probability for each class."""
        link = self.part.link
        if link == "sigmoid":
            output = 1 / (1 + np.exp(-output))
        elif link == "softmax":
            exponentials = np.exp(output - output.max(axis=1, keepdims=True))
            output = exponentials / exponentials.sum(axis=1, keepdims=True)
        elif link in ("shares", "odds"):
            output = _sigmoid_shares(output, link, np)
        return np.concatenate([1 - output, output], axis=1) if output.shape[1] < self.part.width else output

    def export(self, output: Tensor) -> Tensor:
        from keras import layers, ops

        link = self.part.link
        values = layers.Activation(link if link in ("sigmoid", "softmax") else "linear")(output)
        if link in ("shares", "odds"):
            values = _sigmoid_shares(values, link, ops)
        return ops.concatenate([1 - values, values], 1) if output.shape[1] < self.part.width else values

    def counts(self, metrics: Sequence[Metric], activation: str, detailed: bool) -> Counts:
        return _Counts(self, metrics, activation, detailed)

    @staticmethod
    def summarise(shards: Sequence[dict[str, Any]], rows: int) -> tuple[Metrics, Metrics]:
        confusion: Counter[tuple[int, int]] = Counter()
        scores = ScoreCounts()
        for shard in shards:
            confusion.update({(actual, predicted): count for actual, predicted, count in shard["confusion"]})
            if shard["scores"]:
                scores.merge(shard["scores"])
        details = _macro_averages(confusion) if confusion else {}
        if shards[0]["scores"]:
            details["auc"] = scores.area()
        return {"accuracy": sum(shard["correct"] for shard in shards) / rows}, details


class _Counts:
    def __init__(self, codec: ClassesCodec, metrics: Sequence[Metric], activation: str, detailed: bool) -> None:
        self._codec = codec
        self._metrics = metrics
        self._activation = activation
        self._detailed = detailed
        self._correct = self._unknown = 0
        self._confusion: Counter[tuple[int, int]] = Counter()
        self._scores = ScoreCounts() if detailed and codec.part.width == 2 else None

    def add(self, truth: np.ndarray, output: np.ndarray) -> np.ndarray:
        probabilities = self._codec.values(output)
        predicted: np.ndarray = probabilities.argmax(axis=1)
        known = truth >= 0
        self._correct += int((predicted == truth).sum())
        self._unknown += int((~known).sum())
        if self._detailed:
            self._confusion.update(zip(truth.tolist(), predicted.tolist(), strict=True))
        if self._scores is not None:
            self._scores.add(probabilities[known, 1], truth[known] == 1)
        for metric in self._metrics if known.any() else []:
            metric.add_classes(truth[known], self._as_read_by(metric, output.shape[1]).values(output[known]))
        return predicted

    def totals(self) -> dict[str, Any]:
        return {
            "correct": self._correct,
            "unknown": self._unknown,
            "confusion": [[*pair, count] for pair, count in self._confusion.items()],
            "scores": self._scores and self._scores.to_json(),
        }

    def _as_read_by(self, metric: Metric, units: int) -> ClassesCodec:
        """MADlib's targets have no link, so there only a metric's own argument says that the output is logits."""
        if metric.call.arguments.get("from_logits") and self._activation not in ("sigmoid", "softmax"):
            return ClassesCodec(replace(self._codec.part, link="sigmoid" if units == 1 else "softmax"))
        return self._codec


def _sigmoid_shares(output: Any, link: str, library: ModuleType) -> Any:
    """Probabilities that sum to 1, from a sigmoid for each class. `library` is numpy, or keras.ops for an export."""
    scores = library.maximum(output, _TINY)
    if link == "odds":
        scores = scores / library.maximum(1 - scores, _BELOW_ONE)
    return scores / library.sum(scores, axis=1, keepdims=True)


def _macro_averages(confusion: Counter[tuple[int, int]]) -> Metrics:
    """Over the classes that occur or are predicted, as scikit-learn has it. Unseen labels count as one class."""
    actual: Counter[int] = Counter()
    predicted: Counter[int] = Counter()
    for (truth, answer), rows in confusion.items():
        actual[truth] += rows
        predicted[answer] += rows
    labels = sorted(actual.keys() | predicted.keys())
    return macro_averages(np.array([(confusion[label, label], actual[label], predicted[label]) for label in labels]).T)


def macro_averages(counts: np.ndarray) -> Metrics:
    """From three rows, with a column for each label: its hits, its true rows and its predicted rows."""
    hits, actual, predicted = counts
    return {
        "macro_precision": float(np.mean(hits / np.maximum(1, predicted))),
        "macro_recall": float(np.mean(hits / np.maximum(1, actual))),
        "macro_f1": float(np.mean(2 * hits / np.maximum(1, actual + predicted))),
    }


CODEC = ClassesCodec
