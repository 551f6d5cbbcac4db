"""Scoring two models on the same rows, with a paired interval for each difference from the delete-a-group jackknife.

The rows are dealt at random into blocks. A metric's spread when each block in turn is left out gives its standard
error, whether or not the metric is a mean over rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

from pgkeras.db import citus, hashing
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.packing.rows import record_sql, target_column
from pgkeras.engine.serving.scoring import scorer
from pgkeras.spec.messages.passes import Jackknife, Scored, Scores

BLOCKS = 32
_LEAST_BLOCKS = 8


def jackknifed_scores(session: Session, model: StoredModel, other: StoredModel, source: Relation) -> list[Scores]:
    """Return the model's scores on all the rows, and then without each block. `other` would get the same blocks."""
    encodings = model.encoding, other.encoding
    records = [record_sql(session, each, source, with_targets=True) for each in encodings]
    labelled = " AND ".join(f"{target_column(session, each, source).value_sql} IS NOT NULL" for each in encodings)
    rows = citus.rows_here(session, source, *records)
    digest = hashing.hash_sql(session, "least(record, other) || greatest(record, other)")
    hashed = f"""SELECT record, {digest} AS digest
                 FROM (SELECT {records[0]} AS record, {records[1]} AS other
                       FROM {rows} WHERE {labelled} OFFSET 0) pairs"""
    block = f"{hashing.slice_sql(hashing.occurrence_sql(session, 'digest'))} % {BLOCKS}"
    with scorer(session, model) as applied:
        dealt = f"SELECT record, 0 AS id, {block} AS block FROM ({hashed}) hashed"
        results = applied.run_pass(applied.buffers(dealt, applied.buffer_rows, bucket="block"), "records", Scored)
        recipe = model.training.recipe
        request = Jackknife(recipe, [result.totals for result in results])
        return applied.cluster.ask_here(request, functions_of=recipe).scores if results else []


def margin(differences: Sequence[float], coverage: float, least_error: float = 0) -> float:
    """Return half of the interval's width, from the difference with each block left out. It is NaN for too few blocks.

    `least_error` is added to the standard error in quadrature.
    """
    blocks = len(differences)
    if blocks < _LEAST_BLOCKS or not all(map(math.isfinite, differences)):
        return math.nan
    mean = fmean(differences)
    error = math.hypot(*(each - mean for each in differences)) * math.sqrt((blocks - 1) / blocks)
    return student_quantile((1 + coverage) / 2, blocks - 1) * math.hypot(error, least_error)


def student_quantile(share: float, degrees: int) -> float:
    """Return a quantile of Student's t, by Fisher's expansion about the normal distribution."""
    z = NormalDist().inv_cdf(share)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / degrees**power for power, term in enumerate(terms, 1))
