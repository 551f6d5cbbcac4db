"""The stored models that this process has read. Each site reads a model's table itself."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pgkeras.db import freshness, models
from pgkeras.db.dialect import dialect
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation
from pgkeras.db.session import Session

_MAX_CACHED = 32
_MAX_PINNED = 8
_MAX_PINNED_BYTES = 64 * 1024**2


@dataclass
class Served:
    reading: freshness.Reading
    token: str = field(default_factory=lambda: secrets.token_hex(8))
    """Names this reading of the model, in the worker and for `pinned`."""
    spelt_labels: list[str | None] = field(default_factory=list)
    """Of a pinned model, as the connection spelt them when it was last pinned."""

    @property
    def model(self) -> StoredModel:
        return self.reading.model


class _Pinned(NamedTuple):
    entry: Served
    weights: list[bytes]


# In both, the longest unused comes first.
_cache: dict[tuple[int, int | None], Served] = {}
_pinned: dict[str, _Pinned] = {}


def served(session: Session, table: Relation, key: int | None = None) -> Served:
    """The model as the caller's snapshot and privileges show it now: the cache never answers without a look."""
    with dialect(session).reading_on_site(table):
        entry = _cache.pop((table.oid, key), None)
        if entry is None or entry.model.table != table or not entry.reading.is_current(session):
            entry = Served(freshness.read(session, table, key))
            if session.is_abandoned():  # Then it may have been read in part.
                return entry
    if len(_cache) >= _MAX_CACHED:
        del _cache[next(iter(_cache))]
    _cache[table.oid, key] = entry
    return entry


def pin(session: Session, table: Relation, key: int | None = None) -> str | None:
    """On a coordinator, read a model with its weights before a query starts, and return the token for `pinned`.

    While a query runs, the coordinator cannot read any table, yet it does the predicting above a LIMIT, for one.
    """
    if not dialect(session).is_coordinator(session):
        return None
    entry = served(session, table, key)
    if not 0 < (entry.model.inline_bytes or 0) <= _MAX_PINNED_BYTES:
        return None
    weights = list(weight_parts(session, entry))
    _pinned.pop(entry.token, None)
    _pinned[entry.token] = _Pinned(entry, weights)
    _unpin_oldest(entry)
    return entry.token


def _unpin_oldest(newest: Served) -> None:
    """One statement may use more models than are kept between statements, as long as they fit in the same memory."""
    while len(_pinned) > _MAX_PINNED:
        oldest = next(iter(_pinned.values())).entry
        same_statement = oldest.reading.row_version == newest.reading.row_version
        pinned_bytes = sum(each.entry.model.inline_bytes or 0 for each in _pinned.values())
        if same_statement and pinned_bytes <= _MAX_PINNED * _MAX_PINNED_BYTES:
            return
        del _pinned[oldest.token]


def pinned(token: str | None) -> Served | None:
    return _pinned[token].entry if token in _pinned else None


def weight_parts(session: Session, entry: Served) -> Iterable[bytes]:
    if entry.token in _pinned:
        return _pinned[entry.token].weights
    return models.weight_parts(session, entry.model)
