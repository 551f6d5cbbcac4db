"""The seeds that derive from a fit's seed. The driver and the workers work out the same ones."""

from __future__ import annotations

import hashlib


def derived_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "big") >> 1


def pass_seed(seed: int, epoch: int, shard: int, round_number: int) -> int:
    """Return the seed of a pass's row order and dropout masks.

    An epoch of one round has the same seed in every release.
    """
    return derived_seed(seed, epoch, shard, round_number) if round_number else derived_seed(seed, epoch, shard)
