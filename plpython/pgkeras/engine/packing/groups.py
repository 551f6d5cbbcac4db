"""Dealing the groups of group_by to batches, each of which one worker trains."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pgkeras.columns.backend.fields import position_by_key
from pgkeras.columns.group_key.spec import GroupKey
from pgkeras.columns.spec import UNKNOWN
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.packing.pack import SecondDeal
from pgkeras.engine.packing.rows import field_sqls, joined_fields
from pgkeras.engine.survey.source import Source
from pgkeras.spec.encoding import Encoding

Codes = tuple[int, ...]

_BATCHES_PER_SITE = 16
_MOST_GROUPS_IN_BATCH = 16
_MOST_ROWS_IN_BATCH = 20_000
"""A larger group is a batch by itself."""


def count_groups(session: Session, encoding: Encoding, source: Source, most: int) -> tuple[dict[Codes, int], int]:
    """Return the rows of up to `most` groups, and the number of groups."""
    keys = encoding.group_keys
    key = joined_fields(field_sqls(session, encoding, keys, source.steady))
    rows = session.rows(
        f"""SELECT key, total, count(*) OVER () AS groups
            FROM (SELECT {key} AS key, count(*) AS total {source.labelled} GROUP BY 1) counted LIMIT {most}"""
    )
    return dict(sorted((_codes(keys, row["key"]), row["total"]) for row in rows)), rows[0]["groups"]


@dataclass(frozen=True)
class Batches:
    """A batch is a shard of the second deal. Which batch a group is in changes none of its bits."""

    keys: Sequence[GroupKey]
    rows: Mapping[Codes, int]
    groups: list[list[Codes]]

    @classmethod
    def of(cls, keys: Sequence[GroupKey], rows: Mapping[Codes, int], sites: int) -> Batches:
        """Deal the groups by falling size, so that the batches which run side by side take about as long."""
        most_groups = min(_MOST_GROUPS_IN_BATCH, math.ceil(len(rows) / sites / _BATCHES_PER_SITE))
        batches: list[list[Codes]] = []
        filled = _MOST_ROWS_IN_BATCH
        for codes in sorted(rows, key=lambda codes: -rows[codes]):
            if filled + rows[codes] > _MOST_ROWS_IN_BATCH or len(batches[-1]) == most_groups:
                batches.append([])
                filled = 0
            batches[-1].append(codes)
            filled += rows[codes]
        return cls(keys, rows, batches)

    def deal(self, buffer_rows: int) -> SecondDeal:
        """Return the deal. A record begins with its keys, and a group's own size gives it its number of buffers."""
        key = f"encode(substr(record, 1, {sum(each.code_bytes for each in self.keys)}), 'hex')"
        batches = {_hex(self.keys, codes): number for number, batch in enumerate(self.groups) for codes in batch}
        large = {_hex(self.keys, codes): math.ceil(rows / buffer_rows) for codes, rows in self.rows.items()}
        large = {text: buffers for text, buffers in large.items() if buffers > 1}
        buffers = f"greatest(1, {position_by_key(key, large)})" if large else "1"
        return SecondDeal(position_by_key(key, batches), buffers)


def new_combination_sql(session: Session, encoding: Encoding, source: Relation) -> str | None:
    """Return SQL that tells whether the model knows each value of a row's key, but has no group with all of them."""
    keys = encoding.group_keys
    if len(keys) < 2:
        return None
    fields = field_sqls(session, encoding, keys, source)
    known = [f"encode({field}, 'hex') <> '{_hex([key], [UNKNOWN])}'" for key, field in zip(keys, fields)]
    groups = {_hex(keys, group.codes): 0 for group in encoding.groups}
    position = position_by_key(f"encode({joined_fields(fields)}, 'hex')", groups)
    return f"CASE WHEN {position} = {UNKNOWN} THEN {' AND '.join(known)} ELSE false END"


def _hex(keys: Sequence[GroupKey], codes: Sequence[int]) -> str:
    return "".join(code.to_bytes(key.code_bytes, "big", signed=True).hex() for key, code in zip(keys, codes))


def _codes(keys: Sequence[GroupKey], fields: bytes) -> Codes:
    codes = []
    for key in keys:
        codes.append(int.from_bytes(fields[: key.code_bytes], "big", signed=True))
        fields = fields[key.code_bytes :]
    return tuple(codes)
