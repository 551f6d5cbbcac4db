"""madlib_describe."""

from __future__ import annotations

from pgkeras.tasks.forecast.backend.wording import described_forecaster
from pgkeras.columns.spec import Part
from pgkeras.db import models
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.entry import entry
from pgkeras.spec.encoding import shape_text
from pgkeras.spec.messages.tools import DescribeLayers


@entry
def describe(session: Session, model: str | None) -> list[Row]:
    stored = models.read_any_model(session, models.model_table(session, model))
    if stored.encoding.forecast:
        return described_forecaster(stored)
    with cluster_job(session) as cluster:
        layers = cluster.ask_here(DescribeLayers(stored.architecture)).rows
    return [
        *(_column("feature", feature) for feature in stored.encoding.features),
        *({"part": "layer", **layer} for layer in layers),
        *(_column("target", target) for target in stored.encoding.targets),
    ]


def _column(role: str, part: Part) -> Row:
    return {
        "part": role,
        "name": part.name,
        "type": part.shown_type,
        "shape": shape_text(part.row_shape),
        "details": part.details,
    }
