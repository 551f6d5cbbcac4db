"""How well one answer for all the rows would do: their commonest class, or their mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.columns.worker.codecs import Metrics, TargetCodec
from pgkeras.spec.calls import Call, plain_name
from pgkeras.spec.metrics import entropy, root_mean_square

_LOG_LOSSES = ("binarycrossentropy", "categoricalcrossentropy", "sparsecategoricalcrossentropy")


class Guess:
    """The totals from which the baseline's metrics follow. They add up across shards."""

    def __init__(self, codec: TargetCodec[Any], units: int, loss: Call) -> None:
        self._codec = codec
        self._sums = np.zeros((2, codec.part.width))
        is_plain = plain_name(loss.name) in _LOG_LOSSES and loss.arguments.keys() <= {"from_logits"}
        one_for_each_label = plain_name(loss.name) == _LOG_LOSSES[0] and units > 1
        self._loss = None if not is_plain else "each label" if one_for_each_label or codec.part.IS_ARRAY else "classes"

    def add(self, truth: np.ndarray, weights: np.ndarray) -> None:
        if self._codec.HOLDS_CLASS_NUMBERS:
            self._sums[0] += np.bincount(truth[truth >= 0], weights[truth >= 0], minlength=self._codec.part.width)
        else:
            self._sums += [weights @ truth, weights @ np.square(truth, dtype=np.float64)]

    def totals(self) -> dict[str, Any]:
        codec = self._codec
        return {
            "sums": self._sums.tolist(),
            "are_classes": codec.HOLDS_CLASS_NUMBERS,
            "loss": self._loss if codec.part.texts else None,
            "scales": None if codec.scales is None else codec.scales.tolist(),
        }


def baseline_metrics(shards: Sequence[dict[str, Any]], rows: float) -> Metrics:
    first, (sums, squares) = shards[0], np.sum([shard["sums"] for shard in shards], axis=0)
    if first["scales"]:
        return {"baseline_rmse": root_mean_square(rows, (squares - sums**2 / rows).tolist(), first["scales"])}
    if first["are_classes"] and not sums.any():  # No label is known, so there is nothing to guess from.
        return {}
    metrics = {"baseline_accuracy": float(sums.max() / rows)} if first["are_classes"] else {}
    shares = sums / (sums.sum() if first["are_classes"] else rows)
    if first["loss"] == "classes":
        metrics["baseline_loss"] = entropy(shares)
    elif first["loss"]:
        metrics["baseline_loss"] = (entropy(shares) + entropy(1 - shares)) / len(shares)
    return metrics
