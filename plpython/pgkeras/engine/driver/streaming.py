"""Streaming shards to workers: one statement of the fit_step aggregate, on every site at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence

from pgkeras.db.hashing import hash_sql
from pgkeras.engine.driver.cluster import Cluster, Place
from pgkeras.engine.packing.pack import Packed
from pgkeras.protocol import MAX_KEPT_BYTES
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.codec import SomeMessage
from pgkeras.spec.messages.passes import Cut
from pgkeras.spec.messages.site import Feeding, Reader, Replies


def free_place(cluster: Cluster, shard: int, taken: Container[Place]) -> Place | None:
    """Return a free worker on the shard's site."""
    for place in cluster.places:
        if place.site == shard % cluster.site_count and place not in taken:
            return place
    return None


def waves(cluster: Cluster, shards: Sequence[int]) -> Iterator[dict[Place, int]]:
    """Group the shards in order, as many at a time as there are free workers on their sites."""
    wave: dict[Place, int] = {}
    for shard in shards:
        if free_place(cluster, shard, wave) is None:
            yield wave
            wave = {}
        place = free_place(cluster, shard, wave)
        assert place is not None
        wave[place] = shard
    if wave:
        yield wave


class Keeper:
    """Which shards each worker keeps in memory. That saves reading them again, and changes no result."""

    def __init__(self, packed: Packed, row_bytes: int) -> None:
        self._packed = packed
        self._row_bytes = row_bytes
        self._kept_bytes: dict[Place, dict[tuple[int, int], int]] = defaultdict(dict)

    def has(self, place: Place, split: int, shard: int) -> bool:
        return (split, shard) in self._kept_bytes[place]

    def has_all(self, shards: Mapping[Place, int], split: int) -> bool:
        return all(self.has(place, split, shard) for place, shard in shards.items())

    def name(self, split: int) -> str:
        return f"{self._packed.table.name} {split}"

    def keep(self, place: Place, split: int, shard: int) -> str | None:
        """Return the name for the worker to keep the shard under, or None if it has no room."""
        if not self.has(place, split, shard):
            size = self._row_bytes * self._packed.rows[split, shard]
            if size + sum(self._kept_bytes[place].values()) > MAX_KEPT_BYTES:
                return None
            self._kept_bytes[place][split, shard] = size
        return self.name(split)


def stream(
    cluster: Cluster,
    packed: Packed,
    shards: Mapping[Place, int],
    result_type: type[SomeMessage],
    split: int,
    *,
    order_seed: int | None = None,
    sample: bool = False,
    keeper: Keeper | None = None,
    cuts: Sequence[Cut] | None = None,
) -> dict[Place, SomeMessage]:
    """Feed each place its shard's buffers, and return the results of those that got any.

    The workers must have begun a pass. A `sample` is the first buffer of each shard. With `cuts`, training takes
    only those parts of the buffers.
    """
    keeper = None if sample else keeper
    all_kept = keeper is not None and keeper.has_all(shards, split)
    new = [] if keeper is None else [place for place, shard in shards.items() if not keeper.has(place, split, shard)]
    readers = defaultdict(list)
    for place, shard in shards.items():
        readers[str(shard)].append(Reader(place.rank, keeper.keep(place, split, shard) if keeper else None))

    # Buffers with the same number are adjacent, so that the workers of one site take turns.
    order = (
        "n" if order_seed is None else hash_sql(cluster.session, f"int8send(n) || int8send({order_seed})") + "::uuid"
    )
    arguments = f"$1, shard, n, {'NULL' if all_kept else 'buffer'} ORDER BY {order}, shard, split"
    condition = f"shard = ANY(ARRAY{sorted(set(shards.values()))}) AND split = {split}"
    if sample:
        condition += " AND n = 0"
    if cuts is not None and not (keeper and any(keeper.has(place, split, shards[place]) for place in new)):
        # A shard that a worker is to keep is sent whole.
        condition += f" AND n = ANY(ARRAY{[cut.n for cut in cuts]}::int[])"
    rows = cluster.session.rows(
        f"""SELECT site_key, ({cluster.session.internal("fit_step")}({arguments})).value
            FROM {packed.table.sql} WHERE {condition} GROUP BY site_key""",
        codec.to_text(Feeding(cluster.job, readers, None if cuts is None else {str(cut.n): cut for cut in cuts})),
    )

    results = {}
    for row in rows:
        site = packed.site_keys.index(row["site_key"])
        for reply in codec.from_text(Replies, row["value"]).replies:
            results[Place(site, reply.rank)] = codec.from_frame(result_type, reply.header)
    return results
