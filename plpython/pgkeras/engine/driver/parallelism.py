"""How many shards a fit gets, and how many threads a worker gets, when the user does not say."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pgkeras.db.dialect import dialect
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.spec.network import topology
from pgkeras.spec.network.architecture import Architecture

_ROWS_WORTH_AN_AVERAGE = 2500
"""Training on this many rows takes about as long as averaging one shard."""
_SMALL_NETWORK_WEIGHTS = 1_000_000


def shard_count(session: Session, requested: int | None, rows: int) -> int:
    """Return the number of shards. Unless the user gives one, a fit has at most one shard for each site.

    Training takes rows / shards, and averaging takes longer with each shard, so their sum is least at a square root.
    """
    worthwhile = math.isqrt(max(0, rows) // _ROWS_WORTH_AN_AVERAGE)
    return requested or max(1, min(dialect(session).site_count(session), worthwhile))


def likely_shard_count(session: Session, requested: int | None, source: Relation) -> int:
    """Guess from the table's statistics, so that workers can start before the rows are counted. No result changes."""
    rows = session.value("SELECT reltuples::bigint FROM pg_class WHERE oid = $1", source.oid)
    return shard_count(session, requested, rows or 0)  # A query that is held in a cursor has no statistics.


def threads_for(cluster: Cluster, architectures: Sequence[Architecture], parallel_work: int) -> int:
    """Choose a worker's threads.

    A second one is as likely to slow a small dense network as to help, and changes the bits.
    """
    if all(_is_small(architecture) for architecture in architectures):
        return 1
    return cluster.default_threads(parallel_work)


def _is_small(architecture: Architecture) -> bool:
    return topology.is_dense(architecture) and topology.dense_weight_estimate(architecture) < _SMALL_NETWORK_WEIGHTS
