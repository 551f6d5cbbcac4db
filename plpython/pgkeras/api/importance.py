"""madlib_importance."""

from __future__ import annotations

import math
from statistics import mean, stdev

from pgkeras import errors, limits
from pgkeras.db import models
from pgkeras.db.session import Row, Session
from pgkeras.engine.serving.importance import loss_rises
from pgkeras.engine.serving.scoring import scorer
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.backend.unreadable import check_readable
from pgkeras.sources.source import open_source


@entry
def importance(
    session: Session, model: str | None, source: str | None, repeats: int | None, seed: int | None
) -> list[Row]:
    if repeats is None or not 1 <= repeats <= limits.MAX_REPEATS:
        raise PgKerasError(errors.INVALID_PARAMETER, f"repeats must be from 1 to the limit of {limits.MAX_REPEATS}")
    stored = models.read_model(session, models.model_table(session, model))
    relation = open_source(session, source, stored.encoding.related)
    check_readable(session, stored.encoding.readings, relation)
    with scorer(session, stored) as applied:
        rises = loss_rises(applied, relation, seed or 0, repeats)
    if not all(math.isfinite(rise) for each in rises for rise in each):
        raise errors.unusable_output("loss")
    rows: list[Row] = [
        {"feature": feature.name, "importance": mean(each), "stddev": stdev(each) if repeats > 1 else None}
        for feature, each in zip(stored.encoding.features, rises)
    ]
    return sorted(rows, key=lambda row: -row["importance"])
