"""SQL that turns a row into a record: one field for each feature and target, which its kind gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pgkeras import errors
from pgkeras.columns.backend.kinds import kind_of
from pgkeras.columns.spec import Part
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.sources.readings.backend.expressions import read_column
from pgkeras.sources.readings.backend.unreadable import may_count
from pgkeras.sources.readings.spec import Reading
from pgkeras.spec.encoding import Encoding


def record_sql(session: Session, encoding: Encoding, relation: Relation, with_targets: bool) -> str:
    """Return SQL for a row's record.

    It finds the model's columns by name, whatever their order and their neighbours.
    """
    return joined_fields(field_sqls(session, encoding, encoding.parts if with_targets else encoding.features, relation))


def field_sqls(session: Session, encoding: Encoding, parts: Sequence[Part], relation: Relation) -> list[str]:
    columns = part_columns(session, encoding, parts, relation)
    return [kind_of(part).field_sql(session, part, column) for part, column in zip(parts, columns)]


def part_columns(session: Session, encoding: Encoding, parts: Sequence[Part], relation: Relation) -> list[Column]:
    """Return the column of each of the model's parts, with its reading applied."""
    columns = {column.name: column for column in catalog.columns(session, relation)}
    readings = [*map(encoding.reading_of, parts)]
    if any(each and each.format.is_parsed for each in readings) and may_count(session, relation):
        readings = [each and each.lenient() for each in readings]
    found = [_column_for(session, part, reading, columns, relation) for part, reading in zip(parts, readings)]
    for part, column in zip(parts, found):
        kind_of(part).check_type(part, column, relation)
    return found


def target_column(session: Session, encoding: Encoding, relation: Relation) -> Column:
    return part_columns(session, encoding, encoding.targets[:1], relation)[0]


def record_bytes(encoding: Encoding) -> int:
    """Return an upper bound on a row's size, packed or encoded."""
    return sum(part.row_bytes for part in encoding.parts)


def _column_for(
    session: Session, part: Part, reading: Reading | None, columns: Mapping[str, Column], relation: Relation
) -> Column:
    """Return the column that holds a part.

    A column named like a derived part, such as "order.total", holds its values.
    """
    if reading is None or (part.name != reading.column and part.name in columns):
        return _readable(part.name, columns, relation)
    stored, *_ = [_readable(name, columns, relation) for name in reading.columns]
    column = read_column(session, reading, columns)
    if column is None and part.name != reading.column:
        raise PgKerasError(
            errors.DATATYPE_MISMATCH,
            f'column "{stored.name}" of {relation} has type {stored.type_sql}, which does not hold "{part.name}"',
            hint="Give it the type that it had in training, in a view.",
        )
    return column or stored


def _readable(name: str, columns: Mapping[str, Column], relation: Relation) -> Column:
    if name not in columns:
        raise catalog.missing_column([*columns.values()], name, relation, "The model was trained with it.")
    if not columns[name].readable:
        message = f'permission denied for column "{name}" of table {relation}'
        raise PgKerasError(errors.INSUFFICIENT_PRIVILEGE, message, "The model was trained with it.")
    return columns[name]


def joined_fields(fields: Sequence[str]) -> str:
    """Concatenate the fields as a balanced tree, since a chain would copy its first field once for every other."""
    if len(fields) == 1:
        return fields[0]
    middle = len(fields) // 2
    return f"({joined_fields(fields[:middle])} || {joined_fields(fields[middle:])})"
