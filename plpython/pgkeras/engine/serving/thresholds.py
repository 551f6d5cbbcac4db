"""How many rows with and without a label reach each probability of it. The server sorts them, on disk if need be."""

from __future__ import annotations

from typing import NamedTuple

from pgkeras.db.names import Relation
from pgkeras.engine.serving.scoring import Scorer
from pgkeras.spec.messages.serving import LabelProbability

_MOST_THRESHOLDS = 10_000
"""A longer curve is thinned to points at even steps of the recall plus the false positive rate."""


class Threshold(NamedTuple):
    threshold: float
    true_positives: int
    false_positives: int
    true_weight: float
    false_weight: float


def thresholds(
    applied: Scorer, source: Relation, position: int, has_label: str, is_scored: str, weight: str
) -> list[Threshold]:
    """Return the thresholds, highest first.

    `has_label` and `is_scored` are conditions on a row, whose `weight` is above 0.
    """
    form = LabelProbability(position)
    signed_weight = f"CASE WHEN {has_label} THEN {weight} ELSE -({weight}) END"
    falling = "OVER (ORDER BY score DESC ROWS UNBOUNDED PRECEDING)"

    def step(hits: str, misses: str) -> str:
        rates = f"({hits})::float8 / greatest(positives, 1) + ({misses})::float8 / greatest(negatives, 1)"
        return f"floor(({rates}) * {_MOST_THRESHOLDS // 2 - 1})"

    rows = applied.cluster.session.rows(
        f"""SELECT score, hits::bigint, misses::bigint, hit_weight, miss_weight FROM (
                SELECT *, sum(with_it) {falling} AS hits, sum(without) {falling} AS misses,
                       sum(weight_with) {falling} AS hit_weight, sum(weight_without) {falling} AS miss_weight,
                       sum(with_it) OVER () AS positives, sum(without) OVER () AS negatives, count(*) OVER () AS scores
                FROM (
                    SELECT score, sum((signed > 0)::int) AS with_it, sum((signed < 0)::int) AS without,
                           sum(greatest(signed, 0)) AS weight_with, sum(greatest(-signed, 0)) AS weight_without
                    FROM (
                        SELECT unnest(ids) AS signed, unnest(numbers) AS score
                        FROM {applied.predictions(source, signed_weight, form, is_scored)}
                    ) scored GROUP BY score
                ) counted
            ) summed
            WHERE scores <= {_MOST_THRESHOLDS} OR hits + misses IN (with_it + without, positives + negatives)
                  OR {step("hits", "misses")} > {step("hits - with_it", "misses - without")}
            ORDER BY score DESC""",
        applied.request(form),
    )
    return [Threshold(row["score"], row["hits"], row["misses"], row["hit_weight"], row["miss_weight"]) for row in rows]
