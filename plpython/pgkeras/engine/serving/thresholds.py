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


def thresholds(applied: Scorer, source: Relation, position: int, has_label: str, is_scored: str) -> list[Threshold]:
    """Thresholds come highest first. `has_label` and `is_scored` are conditions on a row of `source`."""
    form = LabelProbability(position)
    falling = "OVER (ORDER BY score DESC ROWS UNBOUNDED PRECEDING)"

    def step(hits: str, misses: str) -> str:
        rates = f"({hits})::float8 / greatest(positives, 1) + ({misses})::float8 / greatest(negatives, 1)"
        return f"floor(({rates}) * {_MOST_THRESHOLDS // 2 - 1})"

    rows = applied.cluster.session.rows(
        f"""SELECT score, hits::bigint, misses::bigint FROM (
                SELECT *, sum(with_it) {falling} AS hits, sum(without) {falling} AS misses,
                       sum(with_it) OVER () AS positives, sum(without) OVER () AS negatives, count(*) OVER () AS scores
                FROM (
                    SELECT score, sum(has_label::int) AS with_it, sum(1 - has_label::int) AS without FROM (
                        SELECT unnest(ids) AS has_label, unnest(numbers) AS score
                        FROM {applied.predictions(source, has_label, form, is_scored)}
                    ) scored GROUP BY score
                ) counted
            ) summed
            WHERE scores <= {_MOST_THRESHOLDS} OR hits + misses IN (with_it + without, positives + negatives)
                  OR {step("hits", "misses")} > {step("hits - with_it", "misses - without")}
            ORDER BY score DESC""",
        applied.request(form),
    )
    return [Threshold(row["score"], row["hits"], row["misses"]) for row in rows]
