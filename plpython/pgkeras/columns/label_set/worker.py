"""An array of labels to predict. Its column has a 0 or a 1 for each label."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.label_set.spec import THRESHOLD, LabelSet
from pgkeras.columns.worker.codecs import Counts, Metric, Metrics, TargetCodec, Tensor
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.spec.metrics import macro_averages


class LabelSetCodec(TargetCodec[LabelSet]):
    @property
    def field_type(self) -> np.dtype:
        return np.dtype(("u1", (self.part.width,)))

    def read(self, field: np.ndarray) -> np.ndarray:
        if (field > 1).any():
            message = f'column "{self.part.name}" should hold arrays of only 0 and 1, but a row has another value'
            raise PgKerasError(DATA_EXCEPTION, message)
        return field.astype(np.float32)

    def values(self, output: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-output)) if self.part.link == "sigmoid" else output

    def export(self, output: Tensor) -> Tensor:
        from keras import layers

        return layers.Activation("sigmoid" if self.part.link == "sigmoid" else "linear")(output)

    def counts(self, metrics: Sequence[Metric], activation: str, detailed: bool) -> Counts:
        return _Counts(self, metrics, detailed)

    @staticmethod
    def summarise(shards: Sequence[dict[str, Any]], rows: float) -> tuple[Metrics, Metrics]:
        """Return the metrics, of which `accuracy` is the share of the rows whose whole set is right."""
        accuracy = {"accuracy": sum(shard["correct"] for shard in shards) / rows}
        if not shards[0]["detailed"]:
            return accuracy, {}
        counts = np.sum([shard["labels"] for shard in shards], axis=0)
        hits, actual, predicted = counts.sum(axis=1)
        return accuracy, {**macro_averages(counts.T.tolist()), "micro_f1": float(2 * hits / (actual + predicted or 1))}


class _Counts:
    def __init__(self, codec: LabelSetCodec, metrics: Sequence[Metric], detailed: bool) -> None:
        self._codec = codec
        self._metrics = metrics
        self._detailed = detailed
        self._correct = 0.0
        self._labels = np.zeros((3, codec.part.width))

    def add(self, truth: np.ndarray, output: np.ndarray, weights: np.ndarray) -> np.ndarray:
        probabilities = self._codec.values(output)
        actual, predicted = truth > 0, probabilities > THRESHOLD
        self._correct += float(weights @ (actual == predicted).all(axis=1))
        self._labels += [weights @ rows for rows in (actual & predicted, actual, predicted)]
        for metric in self._metrics:
            metric.add_label_sets(truth, probabilities, predicted, weights)
        return probabilities

    def totals(self) -> dict[str, Any]:
        return {"correct": self._correct, "labels": self._labels.tolist(), "detailed": self._detailed}


CODEC = LabelSetCodec
