"""One pass of the fit_step aggregate over some shards, on every site at once."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from pgkeras.engine.driver.cluster import Cluster, Place
from pgkeras.engine.packing.pack import Packed
from pgkeras.protocol import MAX_KEPT_BYTES
from pgkeras.spec.messages import codec
from pgkeras.spec.messages.codec import SomeMessage
from pgkeras.spec.messages.site import Feeding, Reader, Replies


def derived_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "big") >> 1


def rounds(cluster: Cluster, shards: Sequence[int]) -> Iterator[dict[Place, int]]:
    """The shards in order, as many at a time as there are free lanes on their sites."""
    current: dict[Place, int] = {}
    for shard in shards:
        if free_place(cluster, shard, current) is None:
            yield current
            current = {}
        place = free_place(cluster, shard, current)
        assert place is not None
        current[place] = shard
    if current:
        yield current


def free_place(cluster: Cluster, shard: int, taken: Mapping[Place, object]) -> Place | None:
    return next(
        (place for place in cluster.places if place[0] == shard % cluster.site_count and place not in taken), None
    )


class Keeper:
    """Which shards each worker keeps in memory. That saves reading them again, and changes no result."""

    def __init__(self, row_bytes: int) -> None:
        self._row_bytes = row_bytes
        self._kept: dict[Place, dict[str, int]] = defaultdict(dict)

    def name(self, place: Place, packed: Packed, split: int, shard: int) -> tuple[str | None, bool]:
        """The name to keep the shard under, if there is room, and whether it is there already."""
        kept, name = self._kept[place], f"{packed.table.name} {split} {shard}"
        if name in kept:
            return name, True
        size = self._row_bytes * packed.rows[split, shard]
        if size + sum(kept.values()) > MAX_KEPT_BYTES:
            return None, False
        kept[name] = size
        return name, False


def stream(
    cluster: Cluster,
    packed: Packed,
    shards: Mapping[Place, int],
    result_type: type[SomeMessage],
    split: int | None = None,
    order_seed: int | None = None,
    sample: bool = False,
    keeper: Keeper | None = None,
) -> dict[Place, SomeMessage]:
    """Feed each place its shard's buffers (with `sample`, the first), and return the totals of those that got any."""
    lanes, all_kept = defaultdict(list), True
    for place, shard in shards.items():
        name, is_kept = keeper.name(place, packed, split or 0, shard) if keeper and not sample else (None, False)
        lanes[shard].append(Reader(place.lane, name))
        all_kept &= is_kept
    # Buffers with the same number are adjacent, so that the lanes of one site take turns.
    order = "n" if order_seed is None else f"md5(int8send(n) || int8send({order_seed}))::uuid"
    arguments = f"$1, shard, n, {'NULL' if all_kept else 'buffer'} ORDER BY {order}, shard, split"
    conditions = [f"shard = ANY(ARRAY{sorted(lanes)})", *(["n = 0"] if sample else [])]
    if split is not None:
        conditions.append(f"split = {split}")
    rows = cluster.session.rows(
        f"""SELECT site_key, ({cluster.session.internal("fit_step")}({arguments})).value
            FROM {packed.table.sql} WHERE {" AND ".join(conditions)} GROUP BY site_key""",
        codec.to_text(Feeding(cluster.job, {str(shard): readers for shard, readers in lanes.items()})),
    )
    return {
        Place(packed.site_keys.index(row["site_key"]), reply.lane): codec.from_frame(result_type, reply.header)
        for row in rows
        for reply in codec.from_text(Replies, row["value"]).replies
    }
