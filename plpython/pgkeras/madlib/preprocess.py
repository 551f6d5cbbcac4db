"""training_preprocessor_dl and validation_preprocessor_dl."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pgkeras import errors
from pgkeras.columns.spec import Target
from pgkeras.db import names, summaries, tables
from pgkeras.db.catalog import Column
from pgkeras.db.dialect import dialect, engine_settings
from pgkeras.db.names import Relation, Table, literal
from pgkeras.db.scratch import scratch_table
from pgkeras.db.session import Session
from pgkeras.db.summaries import CLASS_VALUES, Summary
from pgkeras.engine.packing.pack import grouping_by_sort, hashed, rows_per_buffer
from pgkeras.engine.packing.rows import record_sql
from pgkeras.engine.survey.source import steady_source
from pgkeras.entry import entry
from pgkeras.errors import PgKerasError
from pgkeras.madlib import columns, gpus, outputs
from pgkeras.madlib.packed import PIECE_BYTES, SHAPE, row_bytes
from pgkeras.spec import serialiser
from pgkeras.spec.encoding import Encoding
from pgkeras.spec.params import invalid

_DEFAULT_BUFFER_VALUES = 75_000_000
_BUCKETS = 1024


@dataclass
class Request:
    source_table: str | None
    output_table: str | None
    dependent_varname: str | None
    independent_varname: str | None
    buffer_size: int | None
    distribution_rules: str | None
    normalizing_const: float
    num_classes: list[int | None] | None = None
    training: Summary | None = None


@entry
def training(
    session: Session,
    source: str | None,
    output: str | None,
    dependent: str | None,
    independent: str | None,
    buffer_size: int | None,
    normalizing_const: float | None,
    num_classes: list[int | None] | None,
    rules: str | None,
) -> None:
    constant = columns.normalizing_constant(normalizing_const)
    _preprocess(session, Request(source, output, dependent, independent, buffer_size, rules, constant, num_classes))


@entry
def validation(
    session: Session,
    source: str | None,
    output: str | None,
    dependent: str | None,
    independent: str | None,
    training_table: str | None,
    buffer_size: int | None,
    rules: str | None,
) -> None:
    summary = summaries.read_packed_summary(session, names.existing(session, training_table))
    constant = columns.normalizing_constant(summary.row["normalizing_const"])
    _preprocess(session, Request(source, output, dependent, independent, buffer_size, rules, constant, None, summary))


def _preprocess(session: Session, request: Request) -> None:
    relation = names.existing(session, request.source_table)
    table = outputs.new_table(session, request.output_table, "_summary")
    if request.buffer_size is not None and request.buffer_size < 1:
        raise invalid("buffer_size", "positive")
    inputs = columns.listed(session, relation, request.independent_varname, "independent_varname")
    targets = columns.listed(session, relation, request.dependent_varname, "dependent_varname")
    _check_names(inputs, targets)
    placement = gpus.placement(session, request.distribution_rules)

    # Packing refuses a label or a shape that has arrived since, so a table needs no copy.
    steady = steady_source(session, relation, targets[0], [*inputs, *targets[1:]], of_tables_too=False)
    with engine_settings(session), steady as source:
        rows = session.value(f"SELECT count(*) FROM {source.steady.sql}")
        if not rows:
            raise errors.empty_table(relation)
        encoding = Encoding(
            [columns.as_input(session, source.steady, column, request.normalizing_const) for column in inputs],
            _targets(session, source.steady, targets, request),
            joined=False,
        )
        buffer_rows = _buffer_rows(encoding, rows, request.buffer_size, len(placement.sites))
        _pack(session, source.steady, table, encoding, buffer_rows, placement.sites, shuffle=request.training is None)

    summary = outputs.OutputRow()
    summary.add("text", source_table=request.source_table, output_table=request.output_table)
    outputs.add_varnames(summary, encoding)
    summary.add("text[]", dependent_vartype=[columns.base_type(session, relation, column) for column in targets])
    outputs.add_class_values(session, summary, encoding, summary.values["dependent_vartype"])
    summary.add("integer", buffer_size=buffer_rows)
    summary.add("real", normalizing_const=request.normalizing_const)
    summary.add("integer[]", num_classes=[each.width for each in encoding.targets if each.IS_CLASS])
    if placement.dbids:
        summary.add("integer[]", distribution_rules=placement.dbids, __internal_gpu_config__=placement.sites)
    else:
        summary.add("text", distribution_rules=gpus.ALL_SEGMENTS, __internal_gpu_config__=gpus.ALL_SEGMENTS)
    outputs.write(session, table.sibling("_summary"), [summary])


def _check_names(inputs: Sequence[Column], targets: Sequence[Column]) -> None:
    made = ["buffer_id", "__dist_key__"]
    made += [column.name + suffix for column in (*inputs, *targets) for suffix in ("", SHAPE)]
    for name in made:
        if made.count(name) > 1:
            message = f'the packed table would have two columns called "{name}"'
            raise PgKerasError(errors.INVALID_NAME, message, hint="Give each use its own name in a view.")
    for name in (*made, *(column.name + CLASS_VALUES for column in targets)):
        if len(name.encode()) > names.MAX_NAME_BYTES:
            message = f'the column name "{name}" would be longer than the limit of {names.MAX_NAME_BYTES} bytes'
            raise PgKerasError(errors.NAME_TOO_LONG, message, hint="Shorten the name in a view.")


def _targets(session: Session, relation: Relation, targets: Sequence[Column], request: Request) -> list[Target]:
    if request.training is None:
        counts = request.num_classes or [None] * len(targets)
        if len(counts) != len(targets):
            raise invalid("num_classes", f"an array with one value for each of the {len(targets)} dependent columns")
        return [columns.as_target(session, relation, column, count) for column, count in zip(targets, counts)]
    known = request.training.classes
    if len(known) != len(targets):
        raise invalid("dependent_varname", f"a list of {len(known)} columns, as in {request.training.table}")
    return [columns.as_known_target(session, relation, column, classes) for column, classes in zip(targets, known)]


def _buffer_rows(encoding: Encoding, rows: int, requested: int | None, sites: int) -> int:
    """Return a buffer's rows, evened out so that all sites get as many buffers, and the last is hardly shorter."""
    wanted = requested or math.ceil(_DEFAULT_BUFFER_VALUES / encoding.width)
    if not requested:  # One-hot targets can be much wider than the inputs.
        wanted = min(wanted, math.ceil(6 * _DEFAULT_BUFFER_VALUES / sum(row_bytes(encoding))))
    evened = math.ceil(rows / (sites * math.ceil(rows / wanted / sites)))
    return rows_per_buffer(encoding, evened) if requested else evened


def _pack(
    session: Session,
    source: Relation,
    table: Table,
    encoding: Encoding,
    buffer_rows: int,
    sites: Sequence[int],
    shuffle: bool,
) -> None:
    """Pack the table: gather records in pieces, turn each piece into blocks, and join those into buffers."""
    server, parts = dialect(session), encoding.parts
    widths = row_bytes(encoding)
    blocks = [
        f"string_agg(substring(blocks FROM count * {before} + 1 FOR count * {width}), '' ORDER BY piece)"
        for before, width in zip(itertools.accumulate(widths, initial=0), widths)
    ]
    shapes = [f"sum(count)::int || ARRAY{part.row_shape}" for part in parts]
    layout = {part.name: "bytea" for part in parts} | {part.name + SHAPE: "integer[]" for part in parts}
    layout["buffer_id"] = "integer"
    values = [*blocks, *shapes, "buffer_id"]
    keys = server.site_keys(session)
    if not server.local_sites:
        layout, values = {"__dist_key__": "integer", **layout}, ["site_key", *values]
    tables.create(session, table, layout, server.distribution("__dist_key__"))

    site_key = f"(ARRAY{[keys[site] for site in sites]})[buffer_id % {len(sites)} + 1]"
    piece_rows = max(1, PIECE_BYTES // sum(widths))
    gathered = "string_agg(record, '' ORDER BY position)"
    converted = f"{session.internal('as_blocks')}({literal(serialiser.to_json(encoding))}, {gathered})"
    rows = f"SELECT {record_sql(session, encoding, source, with_targets=True)} AS record FROM {source.sql}"
    with _numbered(session, rows, shuffle) as numbered, grouping_by_sort(session):
        session.run(
            f"""INSERT INTO {table.sql} SELECT {", ".join(values)} FROM (
                SELECT {site_key} AS site_key, buffer_id, piece, count(*)::int AS count, ({converted}).bytes AS blocks
                FROM (
                    SELECT *, (position / {buffer_rows})::int AS buffer_id,
                           position % {buffer_rows} / {piece_rows} AS piece
                    FROM ({numbered}) numbered
                ) placed GROUP BY buffer_id, piece OFFSET 0
            ) pieces GROUP BY site_key, buffer_id"""
        )


@contextmanager
def _numbered(session: Session, rows: str, shuffle: bool) -> Iterator[str]:
    """Return a query that gives each record a position from 0. A shuffle depends on the rows' values alone."""
    server = dialect(session)
    if server.local_sites:
        ordered, order = (hashed(session, rows, 0), "ORDER BY hash") if shuffle else (rows, "")
        yield f"SELECT record, row_number() OVER ({order}) - 1 AS position FROM ({ordered}) ordered"
        return
    # One window over the whole table would gather it on the coordinator, so each range of hashes is numbered apart.
    layout = {"bucket": "integer", "hash": "bytea", "record": "bytea"}
    with scratch_table(session, layout, server.distribution("bucket")) as dealt:
        bucket = f"(get_byte(hash, 0) * 256 + get_byte(hash, 1)) / {2**16 // _BUCKETS}"
        session.run(f"INSERT INTO {dealt.sql} SELECT {bucket}, hash, record FROM ({hashed(session, rows, 0)}) hashes")
        counted = session.rows(f"SELECT bucket, count(*) AS total FROM {dealt.sql} GROUP BY bucket")
        totals = {row["bucket"]: row["total"] for row in counted}
        starts = list(itertools.accumulate((totals.get(number, 0) for number in range(_BUCKETS)), initial=0))
        position = f"(ARRAY{starts})[bucket + 1] + row_number() OVER (PARTITION BY bucket ORDER BY hash) - 1"
        yield f"SELECT record, {position} AS position FROM {dealt.sql}"
