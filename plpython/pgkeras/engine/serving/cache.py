"""The stored models that this process has read. Each site reads a model's table itself."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pgkeras.columns.spec import Target
from pgkeras.db import freshness, models, pinning
from pgkeras.db.dialect import dialect
from pgkeras.db.models import StoredModel
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.serving import answers
from pgkeras.protocol import PART_BYTES
from pgkeras.sources.readings.backend.one_row import RowReadings
from pgkeras.spec import serialiser
from pgkeras.spec.messages.serving import RowForm

_MAX_CACHED_BYTES = 64 * 1024**2
"""This holds about a hundred default models of twenty columns."""
_ENTRY_BYTES = 64 * 1024
"""An entry's fixed cost is mostly the plan of the query that looks at the model's row."""
_BYTES_PER_CHARACTER = 10
"""A model's JSON takes this much memory for each character once it is parsed."""
_MAX_PINNED_BYTES = 64 * 1024**2
"""A model with larger weights is not pinned."""
_MAX_KEPT_PINNED_BYTES = 2 * _MAX_PINNED_BYTES
_MAX_STATEMENT_PINNED_BYTES = 8 * _MAX_PINNED_BYTES
_MAX_SHARED_BYTES = 8 * 1024**2
_MAX_SHARED_CHARACTERS = 256 * 1024
_SIGNS_OF_KERAS = r'"(LSTM|GRU|SimpleRNN|Conv[123]D|MultiHeadAttention)"'
"""These layers need Keras. The full test would import modules that take memory in every connection."""


@dataclass
class Served:
    reading: freshness.Reading
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    """This token names this copy of the model, in the worker and for `pinned`."""
    spelt_labels: list[str | None] = field(default_factory=list)
    """These are the labels of a pinned model, as the connection spelt them when it was last pinned."""
    shared_name: str | None = None
    """This is the name by which a shared worker knows the model."""

    @property
    def model(self) -> StoredModel:
        return self.reading.model

    @functools.cached_property
    def encoding_json(self) -> str:
        return self.model.encoding_json or serialiser.to_json(self.model.encoding)

    @functools.cached_property
    def answering_target(self) -> Target:
        return answers.answering_target(self.model)

    @functools.cached_property
    def answer_form(self) -> RowForm:
        return answers.form_for(self.answering_target)

    @functools.cached_property
    def readings(self) -> RowReadings:
        encoding = self.model.encoding
        return RowReadings(encoding.readings_of(encoding.features))

    @functools.cached_property
    def memory_bytes(self) -> int:
        """Estimate the entry's memory, without the weights."""
        profile = self.model.training.profile
        characters = len(self.model.architecture_json) + len(self.encoding_json)
        return _ENTRY_BYTES + _BYTES_PER_CHARACTER * characters + (profile.memory_bytes if profile else 0)

    @functools.cached_property
    def may_be_shared(self) -> bool:
        """Return whether the model is small, and likely to need no Keras. A shared worker may still refuse it."""
        return (
            0 < (self.model.inline_bytes or 0) <= _MAX_SHARED_BYTES
            and len(self.model.architecture_json) <= _MAX_SHARED_CHARACTERS
            and not (self.model.encoding.encoders or self.model.encoding.files)
            and not re.search(_SIGNS_OF_KERAS, self.model.architecture_json)
        )


class _Pinned(NamedTuple):
    entry: Served
    weights: list[bytes]

    @property
    def memory_bytes(self) -> int:
        return self.entry.memory_bytes + (self.entry.model.inline_bytes or 0)


# In both caches, the least recently used entry comes first.
_cache: dict[tuple[int, int | None], Served] = {}
_pinned: dict[str, _Pinned] = {}


def served(session: Session, table: Relation, key: int | None = None) -> Served:
    """Return the model as the caller's snapshot and privileges show it now.

    The cache never answers without checking.
    """
    with dialect(session).reading_on_site(table):
        entry = _cache.pop((table.oid, key), None)
        if entry is None or entry.model.table != table or not entry.reading.is_current(session):
            entry = Served(freshness.read(session, table, key))
            if session.is_abandoned():  # The model may have been read in part.
                return entry
            _make_room()
    _cache[table.oid, key] = entry
    return entry


def _make_room() -> None:
    taken = sum(entry.memory_bytes for entry in _cache.values())
    while taken > _MAX_CACHED_BYTES:
        taken -= _cache.pop(next(iter(_cache))).memory_bytes


def pin(session: Session, table: Relation, key: int | None = None) -> str | None:
    """Read a model and its weights before a query starts, where db/pinning.py needs that. Return the token."""
    if not pinning.is_needed(session):
        return None
    entry = served(session, table, key)
    if not 0 < (entry.model.inline_bytes or 0) <= _MAX_PINNED_BYTES:
        return None
    if entry.model.encoding.encoders:
        from pgkeras.engine.embedding.loading import pin_needed  # Importing this module late saves memory.

        pin_needed(session, entry.model.encoding.encoders, table.schema)
    weights = list(weight_parts(session, entry))
    _pinned.pop(entry.token, None)
    _pinned[entry.token] = _Pinned(entry, weights)
    _unpin_oldest(entry)
    return entry.token


def _unpin_oldest(newest: Served) -> None:
    """Free the oldest pinned models, since one statement may use more memory than is kept between statements."""
    taken = sum(each.memory_bytes for each in _pinned.values())
    while taken > _MAX_KEPT_PINNED_BYTES and len(_pinned) > 1:
        oldest = next(iter(_pinned.values())).entry
        if oldest.reading.row_version == newest.reading.row_version and taken <= _MAX_STATEMENT_PINNED_BYTES:
            return
        taken -= _pinned.pop(oldest.token).memory_bytes


def pinned(token: str | None) -> Served | None:
    return _pinned[token].entry if token in _pinned else None


def weight_parts(session: Session, entry: Served, part_bytes: int = PART_BYTES) -> Iterable[bytes]:
    if entry.token in _pinned:
        return _pinned[entry.token].weights
    return models.weight_parts(session, entry.model, part_bytes)
