"""Completing an encoding with its scales and categories, by one pass over the training rows."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pgkeras.columns.backend.kinds import Report, kind_of
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.streaming import stream, waves
from pgkeras.engine.packing.pack import TRAINING, Packed
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.passes import BeginMeasuring, Measured


def measured(cluster: Cluster, packed: Packed, encoding: Encoding, only: Collection[str] | None = None) -> Encoding:
    """Return the encoding with its statistics.

    Rows and shards are read in a fixed order, so the result is reproducible.

    With `only`, the parts of other names stay as they are.
    """
    by_shard: list[list[Report]] = []
    for shards in waves(cluster, packed.shards_of(TRAINING)):
        cluster.ask(list(shards), BeginMeasuring(encoding))
        totals = stream(cluster, packed, shards, Measured, TRAINING)
        by_shard += [totals[place].reports for place in shards]
    parts: list[Any] = [
        kind_of(part).with_statistics(cluster.session, part, reports) if only is None or part.name in only else part
        for part, reports in zip(encoding.parts, zip(*by_shard))
    ]
    start, end = len(encoding.features), len(encoding.features) + len(encoding.targets)
    return replace(encoding, features=parts[:start], targets=parts[start:end], extras=parts[end:])
