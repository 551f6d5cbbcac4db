"""Reading a fit's columns once, into a copy that the rest of the fit takes for an ordinary table."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from pgkeras.db.catalog import Column
from pgkeras.db.names import identifier
from pgkeras.db.scratch import scratch_copy
from pgkeras.db.session import Session
from pgkeras.engine.survey.source import Source
from pgkeras.sources.readings import spec
from pgkeras.sources.readings.backend.expressions import computed, read_column
from pgkeras.sources.readings.spec import Reading


@contextmanager
def read_source(
    session: Session, source: Source, columns: Sequence[Column], readings: Sequence[Reading], whole: Collection[str]
) -> Iterator[tuple[Source, dict[str, list[Column]]]]:
    """Yield the source with its readings applied, and the columns that each of `columns` has become.

    The readings that `whole` names give integers. If nothing needs reading, there is no copy.
    """
    present = {column.name: column for column in [*columns, source.target]}
    read: dict[str, list[Column]] = {}
    for reading in readings:
        if not present.keys() >= {*reading.columns} or reading.paired_with is not None:
            continue
        if isinstance(reading.format, spec.Moment) and present[reading.column].type_class == "time":
            continue  # A cast to the other sort of timestamp is cheap, and can wait until the rows are packed.
        if column := read_column(session, reading.lenient(), present):
            if reading.name in whole:
                column = computed(column.name, "int8", f"{column.sql}::int8", column.in_primary_key)
            read.setdefault(reading.column, []).append(column)
    became = {name: read.get(name, [column]) for name, column in present.items()}
    if not read:
        yield source, became
        return
    copied = [column for each in became.values() for column in each if column.readable]
    # The new table is defined under the caller's search_path, so its definition calls no function.
    definitions = [
        f"NULL::pg_catalog.{each.type.name} AS {identifier(each.name)}" if each.expression else each.sql
        for each in copied
    ]
    rows = f"SELECT {', '.join(column.sql for column in copied)} FROM {source.steady.sql}"
    became = {name: [replace(column, expression=None) for column in each] for name, each in became.items()}
    with scratch_copy(session, source.steady, definitions, rows) as copy:
        yield replace(source, steady=copy, target=became[source.target.name][0]), became
