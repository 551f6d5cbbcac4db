"""Metrics over a whole table, from its shards' totals. Keras is loaded only for a metric of its own."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pgkeras.protocol import Header
from pgkeras.spec.calls import Call
from pgkeras.spec.messages.passes import Scores
from pgkeras.spec.recipe import Recipe
from pgkeras.worker import runtime
from pgkeras.worker.metrics.ranks import ScoreCounts

_SAME_NUMBER = 1e-6


def summarise(recipe: Recipe, totals: Sequence[Header]) -> Scores:
    rows = sum(each["rows"] for each in totals)
    outputs = list(zip(*(each["outputs"] for each in totals), strict=True))
    first = outputs[0] if outputs else ()
    unknown = sum(each["sums"].get("unknown", 0) for each in first)
    ends = [end for each in first for end in each["range"]]
    return Scores(
        rows=rows,
        loss=sum(each["loss"] for each in totals) / (rows - unknown) if rows > unknown else math.nan,
        outputs=[_metrics(recipe, shards, rows) for shards in outputs],
        varied=bool(ends) and max(ends) - min(ends) > _SAME_NUMBER,
        unknown_rows=unknown,
    )


def _metrics(recipe: Recipe, shards: Sequence[Header], rows: int) -> dict[str, float]:
    sums = {name: math.fsum(shard["sums"][name] for shard in shards) for name in shards[0]["sums"]}
    metrics = {}
    if shards[0]["kind"] == "classes":
        metrics["accuracy"] = sums["correct"] / rows
    elif shards[0]["kind"] == "quantity":
        spread, scale = sums["actual_squared"] - sums["actual"] ** 2 / rows, shards[0]["scale"]
        metrics["mae"] = sums["absolute"] / rows * scale
        metrics["rmse"] = math.sqrt(sums["squared"] / rows) * scale
        metrics["r2"] = 1 - sums["squared"] / spread if spread > 1e-12 * sums["actual_squared"] else math.nan
    for number, call in enumerate(recipe.metrics):
        metrics[str(call)] = _keras_metric(call, number, recipe.function_table, shards)
    if confusion := _confusion(shards):
        metrics.update(_macro_averages(confusion))
    if shards[0]["scores"]:
        scores = ScoreCounts()
        for shard in shards:
            scores.merge(shard["scores"])
        metrics["auc"] = scores.area()
    return metrics


def _keras_metric(call: Call, number: int, function_table: str | None, shards: Sequence[Header]) -> float:
    runtime.require_keras()
    from pgkeras.worker.metrics.keras_metric import KerasMetric

    metric = KerasMetric(call, shards[0]["units"], shards[0]["kind"] == "classes", function_table)
    return metric.value_of([shard["metrics"][number] for shard in shards])


def _confusion(shards: Sequence[Header]) -> Counter[tuple[int, int]]:
    counts: Counter[tuple[int, int]] = Counter()
    for shard in shards:
        for actual, predicted, rows in shard["confusion"] or []:
            counts[actual, predicted] += rows
    return counts


def _macro_averages(confusion: Counter[tuple[int, int]]) -> dict[str, float]:
    """Over the classes that occur or are predicted, as scikit-learn has it. Unseen labels count as one class."""
    actual: Counter[int] = Counter()
    predicted: Counter[int] = Counter()
    for (truth, answer), rows in confusion.items():
        actual[truth] += rows
        predicted[answer] += rows
    hits = {label: confusion[label, label] for label in sorted(actual.keys() | predicted.keys())}
    return {
        "macro_precision": float(np.mean([count / max(1, predicted[label]) for label, count in hits.items()])),
        "macro_recall": float(np.mean([count / max(1, actual[label]) for label, count in hits.items()])),
        "macro_f1": float(np.mean([2 * count / (actual[label] + predicted[label]) for label, count in hits.items()])),
    }
