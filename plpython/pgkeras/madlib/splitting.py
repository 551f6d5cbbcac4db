"""train_test_split."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pgkeras import errors
from pgkeras.db import hashing, names, tables
from pgkeras.db.catalog import Column
from pgkeras.db.dialect import dialect, engine_settings
from pgkeras.db.names import Relation, Table
from pgkeras.db.scratch import scratch_table
from pgkeras.db.session import Session
from pgkeras.entry import entry
from pgkeras.madlib import columns, outputs
from pgkeras.spec.params import invalid

_SPLIT = "split"
_DECIMALS = 6
"""A number of rows is first rounded to this many decimals, so that a proportion's last bit cannot decide a tie."""


class _Shares(NamedTuple):
    sampled: float
    """This is the share of the rows that is sampled."""
    tested: float
    """This is the share of the sample that goes to the test set."""


@entry
def train_test_split(
    session: Session,
    source: str | None,
    output: str | None,
    train_proportion: str | None,
    test_proportion: str | None,
    grouping_cols: str | None,
    target_cols: str | None,
    with_replacement: bool | None,
    separate_output_tables: bool | None,
) -> None:
    relation = names.existing(session, source)
    shares = _shares(train_proportion, test_proportion, bool(with_replacement))
    groups = []
    if (grouping_cols or "").strip():
        groups = list(dict.fromkeys(columns.listed(session, relation, grouping_cols, "grouping_cols")))
    kept = list(dict.fromkeys([*groups, *columns.listed_or_all(session, relation, target_cols or "*", "target_cols")]))
    types = {column.name: column.type_sql for column in kept}
    values = ", ".join(f"c{number}" for number in range(len(kept)))
    if separate_output_tables:
        base = names.destination(session, output, "_train")
        train, test = (outputs.new_table(session, base.sibling(suffix).sql) for suffix in ("_train", "_test"))
        selections = {train: (values, "NOT is_test"), test: (values, "is_test")}
    else:
        columns.require_free(_SPLIT, kept, "Leave it out with target_cols, or pass separate_output_tables := true.")
        types[_SPLIT] = "integer"
        selections = {outputs.new_table(session, output): (f"{values}, (NOT is_test)::integer", "true")}

    # The seed is drawn here, because setseed does not reach Greenplum's segments.
    seed = int(session.value("SELECT (random() * 1e15)::bigint"))
    spread = dialect(session).distribution()
    numbered = {f"c{number}": column.type_sql for number, column in enumerate(kept)}
    numbered.update(dict.fromkeys(("stratum", "place", "size"), "bigint"))
    with engine_settings(session), scratch_table(session, numbered, spread) as shuffled:
        if not session.run(f"INSERT INTO {shuffled.sql} {_shuffle(session, relation, kept, len(groups), seed)}"):
            raise errors.empty_table(relation)
        session.run(f"ANALYZE {shuffled.sql} (stratum, place, size)")
        sample = _sample(session, shuffled, shares, bool(with_replacement), seed)
        for table, (selected, condition) in selections.items():
            tables.create(session, table, types, spread)
            session.run(f"INSERT INTO {table.sql} SELECT {selected} FROM ({sample}) sample WHERE {condition}")


def _shares(train_proportion: str | None, test_proportion: str | None, may_exceed: bool) -> _Shares:
    """Check the proportions. They arrive as text, since JSON has neither NaN nor infinity."""
    train = float(train_proportion or 0)
    test = 1 - train if test_proportion is None else float(test_proportion)
    for name, proportion in ("train_proportion", train), ("test_proportion", test):
        if not 0 < proportion < 1:
            raise invalid(name, "above 0 and below 1")
    if round(train + test, 12) > 1 and not may_exceed:
        raise invalid("the sum of train_proportion and test_proportion", "at most 1, unless with_replacement is true")
    return _Shares(round(train + test, 12), test / (train + test))


def _shuffle(session: Session, source: Relation, kept: Sequence[Column], group_count: int, seed: int) -> str:
    """Return a query of the shuffled rows, each with its stratum, its position in the stratum and the stratum's size.

    The grouping columns must come first in `kept`.
    The order follows from the values and the seed alone. Equal rows are numbered, so that they do not stay together.
    """
    values = [f"c{number}" for number in range(len(kept))]
    listed = ", ".join(values)
    renamed = ", ".join(f"{column.sql} AS {value}" for column, value in zip(kept, values))
    content = hashing.hash_sql(session, f"{session.internal('utf8')}(ROW({listed})::text)")
    lot = _random_sql(session, seed, 'content, row_number() OVER (PARTITION BY content COLLATE "C")')
    stratum = f"PARTITION BY {', '.join(values[:group_count])}" if group_count else ""
    return f"""SELECT {listed}, min(lot) OVER ({stratum}), row_number() OVER ({stratum} ORDER BY lot),
                      count(*) OVER ({stratum})
        FROM (
            SELECT {listed}, {lot} AS lot FROM (
                SELECT {listed}, {content} AS content FROM (SELECT {renamed} FROM {source.sql} OFFSET 0) source
            ) hashed
        ) drawn"""


def _sample(session: Session, shuffled: Table, shares: _Shares, with_replacement: bool, seed: int) -> str:
    """Return a query for the sampled rows, each with is_test.

    A stratum's counts are differences of rounded running totals, so the whole sample keeps the proportions. MADlib
    rounds up in each stratum, which sends every stratum of one row to the test set.
    """

    def count(*factors: float) -> str:
        totals = ["total", "(total - size)"]
        for factor in factors:
            totals = [f"round(round({each} * {factor!r}::numeric, {_DECIMALS}))" for each in totals]
        return f"({' - '.join(totals)})::bigint"

    strata = f"""(
        SELECT stratum, size, {count(shares.sampled)} AS sampled, {count(shares.sampled, shares.tested)} AS tested
        FROM (SELECT stratum, size, sum(size) OVER (ORDER BY stratum) total FROM {shuffled.sql} WHERE place = 1) sizes
    ) strata"""
    if not with_replacement:
        return f"""SELECT shuffled.*, place <= tested AS is_test
            FROM {shuffled.sql} shuffled JOIN {strata} USING (stratum) WHERE place <= sampled"""
    pick = _random_sql(session, seed, "stratum, draw")
    return f"""SELECT shuffled.*, is_test FROM {shuffled.sql} shuffled JOIN (
            SELECT stratum, {pick} % size + 1 AS place, draw <= tested AS is_test
            FROM (SELECT stratum, size, tested, generate_series(1, sampled) AS draw FROM {strata}) draws
        ) picks USING (stratum, place)"""


def _random_sql(session: Session, seed: int, values: str) -> str:
    """Return SQL for a bigint of 60 random bits, which the seed and the values fix."""
    return hashing.number_sql(session, f"textsend(concat_ws(' ', {seed}, {values}))")
