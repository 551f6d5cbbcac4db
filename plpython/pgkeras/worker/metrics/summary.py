"""Metrics over a whole table, from its shards' totals. Keras is loaded only for a metric that numpy lacks."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pgkeras.columns.worker.codecs import Metrics, target_codec_class
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.spec.calls import plain_name
from pgkeras.spec.messages.passes import Scores, Totals
from pgkeras.spec.recipe import Recipe
from pgkeras.worker.metrics.baseline import baseline_metrics
from pgkeras.worker.metrics.choosing import metric_for
from pgkeras.worker.metrics.units import loss_as_metrics, loss_factor, restated_loss

_SAME_NUMBER = 1e-6


def summarise(recipe: Recipe, totals: Sequence[Totals]) -> Scores:
    rows, weight, loss_weight = (sum(each[key] for each in totals) for key in ("rows", "weight", "loss_weight"))
    if rows and not weight:
        raise PgKerasError(DATA_EXCEPTION, "every row that was to be evaluated has the weight 0")
    outputs = list(zip(*(each["outputs"] for each in totals), strict=True))
    first = outputs[0] if outputs else ()
    unknown = sum(shard["counts"].get("unknown", 0) for shard in first)
    extremes = [answer for shard in first for answer in shard["extreme_answers"]]
    scales = first[0]["counts"].get("scales") if first else None
    mean_loss = sum(each["loss"] for each in totals) / loss_weight if loss_weight else math.nan
    loss = mean_loss * loss_factor(recipe.loss, scales)
    metrics = [_metrics(recipe, shards, sum(shard["weight"] for shard in shards) or math.nan) for shards in outputs]
    if scales and len(outputs) == 1 and any(scale != 1 for scale in scales):
        metrics[0].update(restated_loss(recipe.loss, recipe.loss_is_automatic, loss, metrics[0]))
    return Scores(
        rows=rows,
        loss=loss,
        outputs=metrics,
        varied=bool(extremes and np.ptp(extremes, axis=0).max() > _SAME_NUMBER),
        unknown_rows=unknown,
        means=(np.sum([each["sums"] for each in totals], axis=0) / loss_weight).tolist() if loss_weight else [],
    )


def jackknifed(recipe: Recipe, totals: list[Totals]) -> list[Scores]:
    partial = [totals[:block] + totals[block + 1 :] for block in range(len(totals))]
    return [summarise(recipe, each) for each in [totals, *filter(None, partial)]]


def _metrics(recipe: Recipe, shards: Sequence[Totals], rows: float) -> Metrics:
    codec = target_codec_class(shards[0]["kind"])
    metrics, details = codec.summarise([shard["counts"] for shard in shards], rows)
    named = [(str(call), call) for call in recipe.metrics]
    named += [("loss", call) for call in loss_as_metrics(recipe.loss, shards[0]["counts"].get("scales"))]
    for number, (name, call) in enumerate(named):
        metric = metric_for(call, shards[0]["units"], codec.HOLDS_CLASS_NUMBERS, recipe.function_table)
        metrics[name] = metric.value_of([shard["metrics"][number] for shard in shards])
    if plain_name(recipe.loss.name) == "quantile" and "covered" in shards[0]["counts"]:
        metrics["coverage"] = sum(shard["counts"]["covered"] for shard in shards) / rows
    baseline = baseline_metrics([shard["guess"] for shard in shards], rows) if shards[0]["guess"] else {}
    return {**metrics, **details, **baseline}
