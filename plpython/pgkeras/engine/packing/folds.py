"""Dealing a table's rows into the folds of a cross-validation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from pgkeras.columns.spec import Part
from pgkeras.db.catalog import Column
from pgkeras.db.hashing import hash_sql, slice_sql
from pgkeras.db.names import Relation, Table, literal
from pgkeras.db.scratch import scratch_copy, scratch_name, scratch_view
from pgkeras.db.session import Session
from pgkeras.db.spelling import number_sql
from pgkeras.db.times import interval_sql
from pgkeras.engine.packing.holdout import group_key_sql, moment_sql
from pgkeras.engine.packing.rows import field_sqls, joined_fields, record_sql
from pgkeras.engine.survey.source import Source
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.grouping import LARGEST_GROUP

_ROWS_DEALT_AT_ONCE = 100_000
"""A larger table is dealt in parts, so that no one process sorts all of it."""


@dataclass(frozen=True)
class Folds:
    session: Session
    table: Table
    select_list: str
    fold: str
    """This is the name of the column that has each row's fold, from 1."""
    goes_forward: bool
    """If this is set, a fold trains only on the folds before it, and there is a fold 0 that is never scored."""
    by: Column | None = None

    @contextmanager
    def split(self, number: int, horizon: str | None = None) -> Iterator[tuple[Relation, Relation]]:
        """Make views of the rows to train on and of the rows to score.

        No training row's `horizon` reaches the latter.
        """
        rows, others = f"SELECT {self.select_list} FROM {self.table.sql}", "<" if self.goes_forward else "<>"
        view = partial(scratch_view, self.session)
        trained_on, held_out = (
            f"{rows} WHERE {self.fold} OPERATOR(pg_catalog.{sign}) {number}" for sign in (others, "=")
        )
        if horizon and self.by and self.goes_forward and self.by.value_sql == self.by.sql:
            end = f"{self.by.sql} OPERATOR(pg_catalog.+) {interval_sql(horizon)}"
            start = f"SELECT pg_catalog.min({self.by.sql}) FROM ({held_out}) scored"
            trained_on += f" AND (({end}) OPERATOR(pg_catalog.<=) ({start})) IS NOT FALSE"
        with view(trained_on) as training, view(held_out) as scored:
            yield training, scored


@dataclass(frozen=True)
class Dealer:
    session: Session
    source: Source
    count: int
    seed: int
    grouped_by: Sequence[Part] = ()
    """Rows that are equal in these features stay in one fold."""

    def at_random(self, encoding: Encoding, rows: int) -> str:
        """Return SQL for a row's fold, such that each fold gets its share of each class."""
        session, steady = self.session, self.source.steady
        unit = record_sql(session, encoding, steady, True)
        unit = self._group_or(unit, encoding, rows) if self.grouped_by else unit
        digest = hash_sql(session, f"{unit} || int8send({self.seed})")
        order = field_sqls(session, encoding, [each for each in encoding.targets if each.IS_CLASS], steady)
        parts = math.ceil(rows / _ROWS_DEALT_AT_ONCE)
        partition = f"PARTITION BY {slice_sql(digest)} % {parts}" if parts > 1 else ""
        window = f"{partition} ORDER BY {', '.join([*order, f'{digest}::uuid'])}"
        return f"({'dense_rank' if self.grouped_by else 'row_number'}() OVER ({window}) - 1) % {self.count} + 1"

    def _group_or(self, record: str, encoding: Encoding, rows: int) -> str:
        """Return SQL for the bytes of a row's group, or for its record if too many rows share those."""
        group = joined_fields(field_sqls(self.session, encoding, self.grouped_by, self.source.steady))
        digest = hash_sql(self.session, group)
        common = self.session.rows(
            f"SELECT {digest} AS digest {self.source.labelled} GROUP BY 1 HAVING count(*) > {LARGEST_GROUP * rows}"
        )
        listed = ", ".join(literal(row["digest"]) for row in common)
        return f"CASE WHEN {digest} IN ({listed}) THEN {record} ELSE {group} END" if common else group

    def by_group(self, column: Column) -> str:
        """Return SQL for a row's fold, such that the folds get equal numbers of groups."""
        return f"(dense_rank() OVER (ORDER BY {group_key_sql(self.session, column, self.seed)}) - 1) % {self.count} + 1"

    def by_time(self, column: Column) -> str:
        """Return SQL for a row's fold, which is one of several periods with equal rows.

        Rows without a date are in the first.
        """
        moment, shares = number_sql(column), [period / (self.count + 1) for period in range(1, self.count + 1)]
        ends = self.session.value(
            f"SELECT percentile_disc(ARRAY{shares}::float8[]) WITHIN GROUP (ORDER BY {moment}) {self.source.labelled}"
        )
        return f"coalesce({' + '.join(f'({moment} > {moment_sql(end)})::int' for end in ends or [0.0])}, 0)"


@contextmanager
def dealt_folds(
    dealer: Dealer, columns: Sequence[Column], encoding: Encoding, rows: int, by: Column | None
) -> Iterator[Folds]:
    session, source, name = dealer.session, dealer.source, scratch_name().name
    goes_forward = by is not None and by.type_class == "time"
    fold = dealer.at_random(encoding, rows) if by is None else (dealer.by_time if goes_forward else dealer.by_group)(by)
    select_list = ", ".join(column.sql for column in columns)
    dealt = f"SELECT {select_list}, {fold} {source.labelled}"
    with scratch_copy(session, source.steady, [select_list, f"0 AS {name}"], dealt) as table:
        if session.value(f"SELECT count(DISTINCT {name}) FROM {table.sql}") < dealer.count + goes_forward:
            what = "rows" if by is None else f'different values of "{by.name}"'
            message = f"{source.relation} has too few {what} for {dealer.count} folds"
            raise PgKerasError(DATA_EXCEPTION, message, hint="Ask for fewer folds.")
        yield Folds(session, table, select_list, name, goes_forward, by)
