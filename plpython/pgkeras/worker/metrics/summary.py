"""Metrics over a whole table, from its shards' totals. Keras is loaded only for a metric of its own."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pgkeras.columns.worker.codecs import Metrics, target_codec_class
from pgkeras.spec.messages.passes import Scores, Totals
from pgkeras.spec.recipe import Recipe
from pgkeras.worker import runtime
from pgkeras.worker.metrics.baseline import baseline_metrics

_SAME_NUMBER = 1e-6


def summarise(recipe: Recipe, totals: Sequence[Totals]) -> Scores:
    rows = sum(each["rows"] for each in totals)
    outputs = list(zip(*(each["outputs"] for each in totals), strict=True))
    first = outputs[0] if outputs else ()
    unknown = sum(shard["counts"].get("unknown", 0) for shard in first)
    extremes = [answer for shard in first for answer in shard["extreme_answers"]]
    return Scores(
        rows=rows,
        loss=sum(each["loss"] for each in totals) / (rows - unknown) if rows > unknown else math.nan,
        outputs=[_metrics(recipe, shards, rows) for shards in outputs],
        varied=bool(extremes and np.ptp(extremes, axis=0).max() > _SAME_NUMBER),
        unknown_rows=unknown,
    )


def _metrics(recipe: Recipe, shards: Sequence[Totals], rows: int) -> Metrics:
    codec = target_codec_class(shards[0]["kind"])
    metrics, details = codec.summarise([shard["counts"] for shard in shards], rows)
    for number, call in enumerate(recipe.metrics):
        runtime.require_keras()
        from pgkeras.worker.metrics.keras_metric import KerasMetric

        metric = KerasMetric(call, shards[0]["units"], codec.HOLDS_CLASS_NUMBERS, recipe.function_table)
        metrics[str(call)] = metric.value_of([shard["metrics"][number] for shard in shards])
    baseline = baseline_metrics([shard["guess"] for shard in shards], rows) if shards[0]["guess"] else {}
    return {**metrics, **details, **baseline}
