"""madlib_describe."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras.db import models
from pgkeras.db.session import Row, Session
from pgkeras.engine.driver.cluster import cluster_job
from pgkeras.entry import entry
from pgkeras.spec.encoding import Array, Category, Classes, Feature, Number, Target, Vector, shape_text

_SHOWN_VALUES = 10


@entry
def describe(session: Session, model: str | None) -> list[Row]:
    stored = models.read_model(session, models.model_table(session, model))
    with cluster_job(session) as cluster:
        layers = cluster.ask_here({"op": "describe", "architecture": stored.architecture}).header["layers"]
    return [
        *(_column("feature", feature) for feature in stored.encoding.features),
        *({"part": "layer", **layer} for layer in layers),
        *(_column("target", target) for target in stored.encoding.targets),
    ]


def _column(role: str, part: Feature | Target) -> Row:
    reading = getattr(part, "reading", None)
    return {
        "part": role,
        "name": part.name,
        "type": reading if reading in ("time", "boolean") else part.KIND,
        "shape": shape_text(part.shape if isinstance(part, Array) else [part.width]),
        "details": _encoding(part),
    }


def _encoding(part: Feature | Target) -> str | None:
    if isinstance(part, Vector):
        return None
    if isinstance(part, Classes):
        return _listed(part.labels)
    if isinstance(part, Category):
        return _listed(part.values) + (", and one slot for any other" if part.has_other else "")
    flag = ", NULL flag" if isinstance(part, Number) and part.flagged else ""
    return f"mean {part.mean:.6g}, scale {part.scale:.6g}{flag}"


def _listed(values: Sequence[str | None]) -> str:
    shown = ["NULL" if value is None else "'" + value.replace("'", "''") + "'" for value in values[:_SHOWN_VALUES]]
    return ", ".join(shown) + (f" and {len(values) - len(shown)} more" if len(values) > len(shown) else "")
