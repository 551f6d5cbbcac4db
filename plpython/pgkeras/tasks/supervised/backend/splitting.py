"""Packing a fit's rows into its training and validation splits."""

from __future__ import annotations

from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation, identifier
from pgkeras.engine.packing.holdout import held_out_sql
from pgkeras.engine.packing.pack import TRAINING, VALIDATION, Packed
from pgkeras.engine.packing.rows import record_sql
from pgkeras.engine.profile.source import Source
from pgkeras.engine.profile.targets import count_rows, plural
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.tasks.supervised.backend.plan import Plan


def pack_source(packed: Packed, plan: Plan, source: Source, by: Column | None) -> None:
    """`by` is the column that validation_by names."""
    session, encoding, rows, share = packed.session, plan.design.encoding, plan.design.rows, plan.validation_share
    records = f"SELECT {record_sql(session, encoding, source.steady, with_targets=True)} AS record {source.labelled}"
    if by and share:
        held_out = held_out_sql(session, source, by, share, plan.seed)
        held = int(session.value(f"SELECT count(*) {source.labelled} AND {held_out}"))
        packed.add_records(f"{records} AND NOT {held_out}", rows - held, plan.buffer_rows, plan.seed, 0)
        packed.add_records(f"{records} AND {held_out}", held, plan.buffer_rows, plan.seed, 1)
        which = "the latest" if by.kind == "time" else "whole groups"
        session.notice(f'held out {plural(held, "row")}, {which} by "{by.name}"')
    else:
        packed.add_records(records, rows, plan.buffer_rows, plan.seed, share)
    if not packed.total(TRAINING):
        raise PgKerasError(DATA_EXCEPTION, "no rows are left to train on", hint="Lower validation_split.")
    if share and not packed.total(VALIDATION):
        session.notice("no row fell to the validation split, so every row is used for training")


def pack_validation_table(packed: Packed, plan: Plan, table: Relation, target: str) -> None:
    record = record_sql(packed.session, plan.design.encoding, table, with_targets=True)
    rows = count_rows(packed.session, table, table, target)
    records = f"SELECT {record} AS record FROM {table.sql} WHERE {identifier(target)} IS NOT NULL"
    packed.add_records(records, rows, plan.buffer_rows, plan.seed, 1)
