"""Packing a fit's rows into its training and validation splits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pgkeras.columns.backend.kinds import is_named_like_a_key, target_kind_of
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.engine.driver.cluster import Cluster
from pgkeras.engine.driver.streaming import stream, waves
from pgkeras.engine.packing.files import rows_with_files
from pgkeras.engine.packing.holdout import gap_sql, held_out_sql
from pgkeras.engine.packing.pack import GAP, TRAINING, VALIDATION, Packed, hashed
from pgkeras.engine.packing.rows import field_sqls, joined_fields, record_sql, target_column
from pgkeras.engine.packing.strata import StratifiedSplit
from pgkeras.engine.survey.source import Source
from pgkeras.engine.survey.targets import count_rows, plural
from pgkeras.errors import DATA_EXCEPTION, PgKerasError
from pgkeras.sources.readings.backend.unreadable import check_readable
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.messages.grouping import BeginGrouping, Grouped, Key
from pgkeras.tasks.supervised.backend.options import Options
from pgkeras.tasks.supervised.backend.plan import Plan

_SAMPLE_ROWS = 10_000
_MANY_GROUPS = 100
_FEWEST_GROUPS = 20


def pack_source(
    cluster: Cluster, packed: Packed, plan: Plan, source: Source, by: Column | None, options: Options
) -> list[str]:
    """Pack the rows, and return the names of any features by which it found groups. validation_by names `by`."""
    session, encoding, rows, share = packed.session, plan.design.encoding, plan.design.rows, plan.validation_share
    plan = replace(plan, buffer_rows=rows_with_files(session, encoding, source.steady, plan.buffer_rows))
    record = record_sql(session, encoding, source.steady, with_targets=True)
    records = f"SELECT {record} AS record {source.labelled}"
    grouped_by: list[str] = []
    if by and share:
        held_out = held_out_sql(session, source, by, share, plan.seed)
        held = int(session.value(f"SELECT count(*) {source.labelled} AND {held_out}"))
        earlier = f"NOT {held_out}"
        if by.type_class == "time" and (options.horizon or options.as_of == by.name):
            gap = gap_sql(session, source, by, held_out, options.horizon)
            _pack_gap(packed, plan, f"{records} AND {earlier} AND {gap}", rows - held, options.horizon)
            earlier += f" AND NOT {gap}"
        # The splits get equally many buffers, so that they mix evenly when they are joined.
        packed.add_records(f"{records} AND {earlier}", rows, plan.buffer_rows, plan.seed, 0)
        packed.add_records(f"{records} AND {held_out}", rows, plan.buffer_rows, plan.seed, 1)
        which = "the latest" if by.type_class == "time" else "whole groups"
        session.notice(f'held out {plural(held, "row")}, {which} by "{by.name}"')
    elif share:
        grouped_by = _pack_at_random(cluster, packed, plan, source, record)
    else:
        packed.add_records(records, rows, plan.buffer_rows, plan.seed, 0)
    if not packed.total(TRAINING):
        raise PgKerasError(DATA_EXCEPTION, "no rows are left to train on", hint="Lower validation_split.")
    if share and not packed.total(VALIDATION):
        session.notice("no row fell to the validation split, so every row is used for training")
    return grouped_by


def count_groups(session: Session, encoding: Encoding, source: Source, grouped_by: Sequence[str]) -> int:
    features = [feature for feature in encoding.features if feature.name in grouped_by]
    group = joined_fields(field_sqls(session, encoding, features, source.steady))
    return int(session.value(f"SELECT count(DISTINCT {group}) {source.labelled}"))


def pack_validation_table(packed: Packed, plan: Plan, table: Relation) -> None:
    record = record_sql(packed.session, plan.design.encoding, table, with_targets=True)
    check_readable(packed.session, plan.design.encoding.readings, table)
    target = target_column(packed.session, plan.design.encoding, table)
    rows = count_rows(packed.session, table, table, target)
    records = f"SELECT {record} AS record FROM {table.sql} WHERE {target.value_sql} IS NOT NULL"
    buffer_rows = rows_with_files(packed.session, plan.design.encoding, table, plan.buffer_rows)
    packed.add_records(records, rows, buffer_rows, plan.seed, 1)


def _pack_gap(packed: Packed, plan: Plan, records: str, earlier_rows: int, horizon: str | None) -> None:
    session = packed.session
    rows = int(session.value(f"SELECT count(*) FROM ({records}) gap"))
    if rows == earlier_rows:
        hint = "Add earlier dates. Or pass validation_split := 0 and a number of epochs, to train without validation."
        message = "every earlier row's horizon reaches into the validation period, so no rows are left to train on"
        raise PgKerasError(DATA_EXCEPTION, message, hint=hint)
    if rows:
        packed.add_hashed(
            f"SELECT *, {GAP} AS split FROM ({hashed(session, records, plan.seed)}) gap",
            plan.design.rows,
            plan.buffer_rows,
        )
        reason = f"horizon of {horizon} reaches" if horizon else "horizon, which was not given, may reach"
        session.notice(f"set aside {plural(rows, 'row')} whose {reason} into the validation period")


def _pack_at_random(cluster: Cluster, packed: Packed, plan: Plan, source: Source, record: str) -> list[str]:
    """Pack a random split. If the packed rows show groups, they are packed again with those kept whole."""
    session, design = packed.session, plan.design
    (target,) = design.encoding.targets
    stratum = target_kind_of(target).stratum_sql(session, target, source.target, design.extent)
    split = StratifiedSplit(session, source.labelled, record, stratum, plan.validation_share, plan.seed)
    packed.add_hashed(split.rows(), design.rows, plan.buffer_rows)
    # With a lone feature, the model has nothing to learn but the groups themselves.
    key = (
        _coarsest_key(cluster, packed, plan)
        if packed.total(TRAINING) and design.encoding.network_features[1:]
        else None
    )
    if key is None:
        return []
    features = [design.encoding.features[number] for number in key.features]
    group = joined_fields(field_sqls(session, design.encoding, features, source.steady))
    packed.clear(TRAINING, VALIDATION)
    packed.add_hashed(replace(split, group=group).rows(), design.rows, plan.buffer_rows)
    same = f'"{features[0].name}"' if len(features) == 1 else "features"
    session.notice(f'rows with the same {same} have the same "{target.name}", so they are held out together')
    return [feature.name for feature in features]


def _coarsest_key(cluster: Cluster, packed: Packed, plan: Plan) -> Key | None:
    encoding, rows = plan.design.encoding, plan.design.rows
    shards = next(waves(cluster, packed.shards_of(TRAINING)[:1]))
    cluster.ask(list(shards), BeginGrouping(encoding, rows))
    found = stream(cluster, packed, shards, Grouped, TRAINING, sample=plan.buffer_rows >= _SAMPLE_ROWS)
    keys = [key for grouped in found.values() for key in grouped.keys if _names_individuals(key, encoding, rows)]
    return min(keys, key=lambda key: key.values, default=None)


def _names_individuals(key: Key, encoding: Encoding, rows: int) -> bool:
    """Return whether a key has many small groups. A few large ones are categories, which the model must learn."""
    if encoding.features[key.features[-1]].IS_GROUP_KEY:
        return False
    is_id = len(key.features) == 1 and is_named_like_a_key(encoding.features[key.features[0]].name)
    are_small = key.values**2 >= 4 * rows
    return key.values >= (_FEWEST_GROUPS if is_id or are_small else _MANY_GROUPS)
