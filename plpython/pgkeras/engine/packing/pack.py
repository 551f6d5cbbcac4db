"""Packing a table's rows into buffers, dealt to shards in a way that depends only on the rows and the seed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from pgkeras import limits
from pgkeras.db.dialect import dialect
from pgkeras.db.hashing import hash_bytes, hash_bytes_sql, hash_sql
from pgkeras.db.names import Relation
from pgkeras.db.scratch import scratch_table
from pgkeras.db.session import Session
from pgkeras.engine.packing.rows import record_bytes
from pgkeras.errors import LIMIT_EXCEEDED, PgKerasError
from pgkeras.spec.encoding import Encoding

TRAINING, VALIDATION = 0, 1
SAMPLE = 2
"""This split holds copies of some training and validation buffers, for the model's profile."""
GAP = 3
"""These rows wait for the last run, since their outcomes reach into the validation period."""

SECOND_DEAL = 8
"""With group_by, each split is dealt by group too, and that copy's number is greater by this."""

_JOINED = 4
_BUFFER_BYTES = 4 * 1024**2
_COLUMNS = {"site_key": "int", "split": "int", "shard": "int", "n": "int", "row_count": "int", "buffer": "bytea"}


@dataclass(frozen=True)
class SecondDeal:
    """SQL that gives a record its shard, or a negative number for none, and the number of buffers to choose from."""

    shard: str
    buffers: str


@dataclass
class Packed:
    """A temporary table of buffers. Shard s lies on site s modulo the number of sites."""

    session: Session
    table: Relation
    shards: int
    site_keys: list[int]
    rows: dict[tuple[int, int], int] = field(default_factory=dict)
    """These are the row counts by split and shard. An empty shard is absent."""
    second_deal: SecondDeal | None = None

    def add_buffers(self, query: str) -> None:
        """Insert buffers.

        `query` gives the columns split, shard, n (the buffer's number in its shard), row_count and buffer.
        """
        site_key = f"(ARRAY{self.site_keys})[shard % {len(self.site_keys)} + 1]"
        with grouping_by_sort(self.session):
            self.session.run(
                f"INSERT INTO {self.table.sql} SELECT {site_key}, split, shard, n, row_count, buffer FROM ({query}) q"
            )
        self._count()

    def add_records(
        self, records: str, row_estimate: int, buffer_rows: int, seed: int, validation_share: float
    ) -> None:
        self.add_hashed(split_by_hash(self.session, records, seed, validation_share), row_estimate, buffer_rows)

    def add_hashed(self, rows: str, row_estimate: int, buffer_rows: int) -> None:
        """Deal records into buffers by their hashes. `rows` is a query with the columns record, hash and split."""
        buffers = max(1, math.ceil(row_estimate / self.shards / buffer_rows))
        with self.session.settings(**dialect(self.session).sort_settings(self.session)):
            self.add_buffers(dealt_buffers(rows, self.shards, buffers, self.second_deal))

    def clear(self, *splits: int) -> None:
        self.session.run(f"DELETE FROM {self.table.sql} WHERE split % {SECOND_DEAL} = ANY(ARRAY{[*splits]})")
        self._count()

    def train_on_validation_rows(self) -> None:
        """Merge the validation buffers into the training ones.

        Batches of only held-out groups or dates would mislead.
        """
        self.add_buffers(
            f"""SELECT {_JOINED} AS split, shard, n, sum(row_count) AS row_count,
                       string_agg(buffer, '' ORDER BY split) AS buffer
                FROM {self.table.sql} WHERE split IN ({TRAINING}, {VALIDATION}, {GAP}) GROUP BY shard, n"""
        )
        self.clear(TRAINING, VALIDATION, GAP)
        self.session.run(f"UPDATE {self.table.sql} SET split = {TRAINING} WHERE split = {_JOINED}")
        self._count()

    def join_small_buffers(self, buffer_rows: int) -> None:
        """Join each shard's buffers, in their order, into ones of about this many rows."""
        table = self.table.sql
        last = self.session.value(f"SELECT max(n) FROM {table}")
        before = "sum(row_count) OVER (PARTITION BY split, shard ORDER BY n) - row_count"
        self.add_buffers(
            f"""SELECT split, shard, {last} + dense_rank() OVER (PARTITION BY split, shard ORDER BY joined) AS n,
                       row_count, buffer
                FROM (
                    SELECT split, shard, joined, sum(row_count) AS row_count,
                           string_agg(buffer, '' ORDER BY n) AS buffer
                    FROM (SELECT *, ({before}) / {buffer_rows} AS joined FROM {table}) small GROUP BY 1, 2, 3
                ) large"""
        )
        self.session.run(f"DELETE FROM {table} WHERE n <= {last}")
        self.session.run(f"UPDATE {table} SET n = n - {last + 1}")
        self._count()

    def digest(self) -> bytes:
        hashes = f"SELECT split, shard, n, {hash_sql(self.session, 'buffer')} FROM {self.table.sql} ORDER BY 1, 2, 3"
        return hash_bytes(self.session, repr([[*row.values()] for row in self.session.rows(hashes)]).encode())

    def shards_of(self, split: int) -> list[int]:
        return sorted(shard for part, shard in self.rows if part == split)

    def total(self, split: int) -> int:
        return sum(count for (part, _), count in self.rows.items() if part == split)

    def _count(self) -> None:
        counts = self.session.rows(f"SELECT split, shard, sum(row_count) AS total FROM {self.table.sql} GROUP BY 1, 2")
        self.rows = {(row["split"], row["shard"]): row["total"] for row in counts}


@contextmanager
def packed_table(session: Session, shards: int) -> Iterator[Packed]:
    server = dialect(session)
    with scratch_table(session, _COLUMNS, server.distribution("site_key")) as table:
        yield Packed(session, table, shards, server.site_keys(session))


def hashed(session: Session, records: str, seed: int, carried: Sequence[str] = ()) -> str:
    """Return a query's columns `record` and `carried`, with a seeded `hash` of 16 bytes. Equal rows differ in it."""
    numbered = f"digest || int8send(row_number() OVER (PARTITION BY digest)) || int8send({seed})"
    kept = ", ".join(["record", *carried])
    return f"""SELECT {kept}, {hash_bytes_sql(session, numbered)} AS hash
        FROM (SELECT {kept}, {hash_bytes_sql(session, "record")} AS digest FROM ({records} OFFSET 0) records) digests"""


def hash_slice(number: int = 0) -> str:
    """Return SQL for 28 bits of `hash`, as an integer. Slices count from its end, since its start orders the rows."""
    first = 12 - 7 * number // 2
    word = " | ".join(f"(get_byte(hash, {first + place}) << {24 - 8 * place})" for place in range(4))
    return f"((({word}) >> {4 * (number % 2)}) & {2**28 - 1})"


def threshold_for(share: float) -> int:
    """Return the number that a slice of a hash is below in this share of the rows."""
    return round(share * 2**28)


def split_by_hash(session: Session, records: str, seed: int, validation_share: float) -> str:
    split = f"({hash_slice()} < {threshold_for(validation_share)})::int"
    return f"SELECT record, hash, {split} AS split FROM ({hashed(session, records, seed)}) hashes"


def dealt_buffers(rows: str, shards: int, buffers: int, second: SecondDeal | None = None) -> str:
    """Deal a query's columns record, hash and split. The hash chooses a record's shard, its buffer and its place."""
    split, shard, count = "split", f"{hash_slice(1)} % {shards}", str(buffers)
    if second:
        rows = f"SELECT *, generate_series(0, 1) AS deal FROM ({rows} OFFSET 0) once"
        split = f"split + deal * {SECOND_DEAL}"
        shard = f"CASE deal WHEN 0 THEN {shard} ELSE {second.shard} END"
        count = f"CASE deal WHEN 0 THEN {count} ELSE {second.buffers} END"
    # The sort is faster if its first key varies most, and if count(hash) puts the hash before the record in a row.
    return f"""SELECT split, shard, n, count(hash) AS row_count, string_agg(record, '' ORDER BY hash) AS buffer
        FROM (
            SELECT record, hash, {split} AS split, {shard} AS shard, {hash_slice(2)} % {count} AS n
            FROM ({rows}) assigned
        ) dealt GROUP BY n, shard, split"""


@contextmanager
def grouping_by_sort(session: Session) -> Iterator[None]:
    """Make the planner group by sorting.

    A hash aggregate would hold every buffer in memory, and interleave the groups.
    """
    with session.settings(enable_hashagg="off", enable_groupagg="on"):
        yield


def rows_per_buffer(encoding: Encoding, requested: int | None = None) -> int:
    width = record_bytes(encoding)
    if requested and requested * width > limits.MAX_BUFFER_BYTES:
        raise PgKerasError(
            LIMIT_EXCEEDED,
            f"a buffer of {requested} rows would pass the limit of {limits.MAX_BUFFER_BYTES // 1024**2} MB",
            hint=f"Use a buffer_size of at most {limits.MAX_BUFFER_BYTES // width}.",
        )
    return requested or max(1, _BUFFER_BYTES // width)
