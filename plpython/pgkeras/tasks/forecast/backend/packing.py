"""SQL that turns each series into one record, and records into buffers. worker/reading.py has the layout."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras import errors
from pgkeras.columns.backend import fields
from pgkeras.db import catalog, citus
from pgkeras.db.catalog import INTEGER_TYPES, TIME_TYPES, Column
from pgkeras.db.hashing import hash_sql, slice_sql
from pgkeras.db.names import Relation, literal
from pgkeras.db.session import Session
from pgkeras.db.spelling import number_sql
from pgkeras.engine.packing.pack import TRAINING
from pgkeras.errors import PgKerasError
from pgkeras.tasks.forecast.backend import features, readings
from pgkeras.tasks.forecast.spec.forecast import Forecast

BUFFER_BYTES = 4 * 1024**2

_BATCH_BYTES = 1024**2
_BYTES_PER_STEP = 32
"""Each step of a series' answer adds this to the size of a batch."""
_BUCKETS_PER_SITE = 16


def time_type_of(column: Column) -> str | None:
    if column.is_array:
        return None
    return "integer" if column.base in INTEGER_TYPES else column.base if column.base in TIME_TYPES else None


def series_records(session: Session, forecast: Forecast, source: Relation, zone: str | None) -> str:
    """Return a query with each series' `key` as JSON, its `record` and its `row_count`. A row needs a time."""
    source = _with_readings(session, forecast, source)
    columns = catalog.columns(session, source)

    def column(name: str) -> Column:
        return _column(columns, name, source)

    keys, time, target = [*map(column, forecast.series)], column(forecast.time_column), column(forecast.name)
    fields.require_type_class(target, "number", source)
    _require_time_type(forecast, time, source)
    row = [*_time_fields(forecast, time.sql, zone), fields.number_field(target)]
    row += [features.field_sql(session, each, column(each.name), source) for each in forecast.known]
    # Greenplum 6 gives a column that was made from a bare literal the type unknown.
    values = {each.name: each.sql + "::text" * (each.base == "unknown") for each in keys}
    key = f"json_build_object({', '.join(f'{literal(name)}::text, {sql}' for name, sql in values.items())})::text"
    rows = citus.rows_here(session, source, key, time.sql, *row)
    grouping = f"GROUP BY {', '.join(values.values())}" if keys else "HAVING count(*) > 0"
    parts = ["int4send(length(bytes))", "int4send(row_count)", "bytes", "packed"]
    if forecast.shared_end:
        parts.insert(3, _end_field(forecast, time, target, rows, zone))
    # A timestamp may come twice when the clocks go back, and those two rows need an order too.
    packed = " || ".join(row)
    order = f"{time.sql}, {packed}" if forecast.time_type == "timestamp" else time.sql
    return f"""SELECT key, row_count, {" || ".join(parts)} AS record FROM (
            SELECT {key} AS key, convert_to({key}::jsonb::text, 'UTF8') AS bytes, count(*)::int AS row_count,
                   string_agg({packed}, '' ORDER BY {order}) AS packed
            FROM {rows} WHERE {time.sql} IS NOT NULL {grouping} OFFSET 0
        ) grouped"""


def latest_times(session: Session, forecast: Forecast, source: Relation, count: int) -> list[float]:
    """Return the times of the source's last values, in seconds since 1970 and from the latest back."""
    source = _with_readings(session, forecast, source)
    columns = catalog.columns(session, source)
    time, target = (_column(columns, name, source) for name in (forecast.time_column, forecast.name))
    rows = session.rows(
        f"""SELECT {number_sql(time)} AS second FROM (
                SELECT {time.sql} FROM {source.sql} WHERE {time.sql} IS NOT NULL AND {target.value_sql} IS NOT NULL
                ORDER BY 1 DESC LIMIT {count}
            ) latest"""
    )
    return sorted((row["second"] for row in rows), reverse=True)


def dealt_series(session: Session, records: str, shards: int, buffers: int, seed: int) -> str:
    """Return the query for Packed.add_buffers. A record holds its key, so no two hash alike."""
    hashed = hash_sql(session, f"record || int8send({seed})")
    return f"""SELECT {TRAINING} AS split, shard, n, sum(row_count) AS row_count,
                      string_agg(record, '' ORDER BY hash) AS buffer
        FROM (
            SELECT record, row_count, hash::uuid, {slice_sql("hash", 0)} % {shards} AS shard,
                   {slice_sql("hash", 1)} % {buffers} AS n
            FROM (SELECT record, row_count, {hashed} AS hash FROM ({records}) records OFFSET 0) hashes
        ) dealt GROUP BY shard, n"""


def batches(session: Session, forecast: Forecast, records: str, sites: int) -> str:
    """Return a query with the `keys` and the `buffer` of each batch of series. The batches stay on their sites."""
    bucket, window = "0", ""
    if sites > 1:
        bucket = f"{slice_sql(hash_sql(session, 'record'))} % {_BUCKETS_PER_SITE * sites}"
        window = "PARTITION BY bucket"
    weight = f"length(record) + {_BYTES_PER_STEP * forecast.steps}"
    return f"""SELECT array_agg(key) AS keys, string_agg(record, '') AS buffer FROM (
            SELECT *, sum({weight}) OVER ({window} ROWS UNBOUNDED PRECEDING) / {_BATCH_BYTES} AS n
            FROM (SELECT key, record, {bucket} AS bucket FROM ({records} OFFSET 0) records) dealt
        ) numbered GROUP BY bucket, n"""


def _with_readings(session: Session, forecast: Forecast, source: Relation) -> Relation:
    if not forecast.readings:
        return source
    columns = catalog.columns(session, source)
    used = [_column(columns, name, source) for name in forecast.columns]
    return readings.read_source(session, source, used, forecast.readings)


def _column(columns: Sequence[Column], name: str, source: Relation) -> Column:
    found = next((column for column in columns if column.name == name), None)
    if found is None:
        raise catalog.missing_column(columns, name, source, "The model was trained with it.")
    if not found.readable:
        raise PgKerasError(errors.INSUFFICIENT_PRIVILEGE, f'permission denied for column "{name}" of table {source}')
    return found


def _require_time_type(forecast: Forecast, time: Column, source: Relation) -> None:
    expected, found = forecast.time_type, time_type_of(time)
    if found != expected and {found, expected} != {"date", "timestamp"}:
        raise PgKerasError(
            errors.DATATYPE_MISMATCH,
            f'column "{time.name}" of {source} has type {time.type_sql}, but the model was trained on {expected}',
            hint=f"Cast it in a view: {time.sql}::{expected}",
        )


def _time_fields(forecast: Forecast, time_sql: str, zone: str | None) -> list[str]:
    if forecast.time_type == "integer":
        return [f"int8send({time_sql}::int8)"]
    if zone is None:
        return [f"timestamp_send({time_sql}::timestamp)"]
    return [f"timestamptz_send({time_sql})", f"timestamp_send({time_sql} AT TIME ZONE {literal(zone)})"]


def _end_field(forecast: Forecast, time: Column, target: Column, rows: str, zone: str | None) -> str:
    """Return SQL for the time of the source's last value, or for its first time if it has no value."""
    end = f"coalesce(max(CASE WHEN {target.value_sql} IS NOT NULL THEN {time.sql} END), min({time.sql}))"
    return f"(SELECT {' || '.join(_time_fields(forecast, end, zone))} FROM {rows})"
