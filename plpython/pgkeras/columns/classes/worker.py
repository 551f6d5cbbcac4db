"""A label to predict. Its column holds class numbers, with UNKNOWN for a class that training did not see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from pgkeras.columns.classes.spec import Classes
from pgkeras.columns.worker import fields
from pgkeras.columns.worker.codecs import Counts, Metric, Metrics, TargetCodec, Tensor
from pgkeras.spec.metrics import area_under_curve, macro_averages

_MAX_SCORES = 50_000
_TINY = 1e-30
_BELOW_ONE = 2**-25
"""This is half of the gap between 1 and the float32 below it."""

_Confusion = defaultdict[tuple[int, int], float]
"""This has the weight of the rows with each true and predicted class."""


class ClassesCodec(TargetCodec[Classes]):
    HOLDS_CLASS_NUMBERS = True
    field_type = fields.CODE

    def read(self, field: np.ndarray) -> np.ndarray:
        return field.astype(np.int32)

    def values(self, output: np.ndarray) -> np.ndarray:
        """Return a probability for each class."""
        link = self.part.link
        if link == "sigmoid":
            output = 1 / (1 + np.exp(-output))
        elif link == "softmax":
            exponentials = np.exp(output - output.max(axis=1, keepdims=True))
            output = exponentials / exponentials.sum(axis=1, keepdims=True)
        elif link in ("shares", "odds"):
            output = _sigmoid_shares(output, link, np)
        return np.concatenate([1 - output, output], axis=1) if output.shape[1] < self.part.width else output

    def leaning(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the probabilities as they would be if each class were as much more common as its weight says."""
        if not self.part.weights:
            return probabilities
        scores = probabilities * np.array(self.part.weights)
        return np.asarray(scores / np.maximum(scores.sum(axis=1, keepdims=True), _TINY))

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        return np.asarray(self.leaning(probabilities).argmax(axis=1))

    def export(self, output: Tensor) -> Tensor:
        from keras import layers, ops

        link = self.part.link
        values = layers.Activation(link if link in ("sigmoid", "softmax") else "linear")(output)
        if link in ("shares", "odds"):
            values = _sigmoid_shares(values, link, ops)
        return ops.concatenate([1 - values, values], -1) if output.shape[-1] < self.part.width else values

    def counts(self, metrics: Sequence[Metric], activation: str, detailed: bool) -> Counts:
        return _Counts(self, metrics, activation, detailed)

    @staticmethod
    def summarise(shards: Sequence[dict[str, Any]], rows: float) -> tuple[Metrics, Metrics]:
        confusion: _Confusion = defaultdict(float)
        scores = ScoreCounts()
        for shard in shards:
            for actual, predicted, count in shard["confusion"]:
                confusion[actual, predicted] += count
        details = _macro_averages(confusion) if confusion else {}
        if shards[0]["scores"]:
            for shard in shards:  # The jackknife sums the same shards many times, so their lists become arrays once.
                shard["scores"][1:] = map(np.asarray, shard["scores"][1:])
            scores.merge(*(shard["scores"] for shard in shards))
            details["auc"] = scores.area()
        return {"accuracy": sum(shard["correct"] for shard in shards) / rows}, details


class _Counts:
    def __init__(self, codec: ClassesCodec, metrics: Sequence[Metric], activation: str, detailed: bool) -> None:
        self._codec = codec
        self._metrics = metrics
        self._activation = activation
        self._detailed = detailed
        self._correct, self._unknown = 0.0, 0
        self._confusion: _Confusion = defaultdict(float)
        self._scores = ScoreCounts() if detailed and codec.part.width == 2 else None

    def add(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> np.ndarray:
        probabilities = self._codec.values(output)
        predicted = self._codec.chosen(probabilities)
        known = truth >= 0
        self._correct += float(weights @ (predicted == truth))
        self._unknown += int((~known).sum())
        if self._detailed:
            for actual, answer, weight in zip(truth.tolist(), predicted.tolist(), weights.tolist(), strict=True):
                self._confusion[actual, answer] += weight
        if self._scores is not None:
            self._scores.add(probabilities[known, 1], truth[known] == 1, weights[known])
        for metric in self._metrics if known.any() else []:
            as_read = self._as_read_by(metric, output.shape[1]).values(output[known])
            as_read = self._codec.leaning(as_read) if metric.form.counts_labels else as_read
            metric.add_classes(truth[known], as_read, weights[known])
        return probabilities

    def totals(self) -> dict[str, Any]:
        return {
            "correct": self._correct,
            "unknown": self._unknown,
            "confusion": [[*pair, count] for pair, count in self._confusion.items() if count],
            "scores": self._scores and self._scores.to_json(),
        }

    def _as_read_by(self, metric: Metric, units: int) -> ClassesCodec:
        """Return the codec that reads the output as a metric does.

        MADlib's targets have no link, so only the metric tells of logits.
        """
        if metric.call.arguments.get("from_logits") and self._activation not in ("sigmoid", "softmax"):
            return ClassesCodec(replace(self._codec.part, link="sigmoid" if units == 1 else "softmax"))
        return self._codec


class ScoreCounts:
    """The negative and positive rows of each score, for the AUC. Near scores merge if there are too many."""

    def __init__(self) -> None:
        self._dropped_bits = 0
        self._keys = np.empty(0, np.int64)
        self._counts = np.empty((2, 0))

    def add(self, scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> None:
        # The bits of a float that is not negative sort as it does. Those above a half count down from 1, as finely.
        clipped = np.clip(scores, 0, 1).astype(np.float32)
        near_end = np.abs(np.minimum(clipped, 1 - clipped)).view(np.int32).astype(np.int64)
        self.merge([0, np.where(clipped > 0.5, 2**31 - near_end, near_end), [~positive * weights, positive * weights]])

    def merge(self, *others: list[Any]) -> None:
        parts = [[self._dropped_bits, self._keys, self._counts], *others]
        most = max(dropped for dropped, _, _ in parts)
        keys = np.concatenate([np.asarray(each, np.int64) >> (most - dropped) for dropped, each, _ in parts])
        counts = np.hstack([np.asarray(each, np.float64) for _, _, each in parts])
        rising = np.sort(keys)
        while np.count_nonzero(np.diff(rising)) >= _MAX_SCORES:
            keys, rising, most = keys >> 1, rising >> 1, most + 1
        self._keys, positions = np.unique(keys, return_inverse=True)
        self._counts = np.array([np.bincount(positions, row, len(self._keys)) for row in counts], np.float64)
        self._dropped_bits = most

    def to_json(self) -> list[Any]:
        return [self._dropped_bits, self._keys.tolist(), self._counts.tolist()]

    def area(self) -> float:
        return area_under_curve(*self._counts.tolist())


def _sigmoid_shares(output: Any, link: str, library: ModuleType) -> Any:
    """Return probabilities that sum to 1, from a sigmoid for each class.

    `library` is numpy, or keras.ops for an export.
    """
    scores = library.maximum(output, _TINY)
    if link == "odds":
        scores = scores / library.maximum(1 - scores, _BELOW_ONE)
    return scores / library.sum(scores, axis=-1, keepdims=True)


def _macro_averages(confusion: _Confusion) -> Metrics:
    """Average over the classes that occur or are predicted, as scikit-learn does. Unseen labels are one class."""
    actual: defaultdict[int, float] = defaultdict(float)
    predicted: defaultdict[int, float] = defaultdict(float)
    for (truth, answer), rows in confusion.items():
        actual[truth] += rows
        predicted[answer] += rows
    labels = sorted(actual.keys() | predicted.keys())
    return macro_averages((confusion[label, label], actual[label], predicted[label]) for label in labels)


CODEC = ClassesCodec
