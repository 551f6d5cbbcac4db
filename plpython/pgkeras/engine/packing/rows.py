"""SQL that turns a row into a record: one field for each feature and target, which its kind gives."""

from __future__ import annotations

from collections.abc import Sequence

from pgkeras import errors
from pgkeras.columns.backend.kinds import kind_of
from pgkeras.columns.spec import Part
from pgkeras.db import catalog
from pgkeras.db.catalog import Column
from pgkeras.db.names import Relation
from pgkeras.db.session import Session
from pgkeras.errors import PgKerasError
from pgkeras.spec.encoding import Encoding


def record_sql(session: Session, encoding: Encoding, relation: Relation, with_targets: bool) -> str:
    """Finds each of the model's columns by name, whatever their order and whichever others there are."""
    return joined_fields(field_sqls(session, encoding.parts if with_targets else encoding.features, relation))


def field_sqls(session: Session, parts: Sequence[Part], relation: Relation) -> list[str]:
    columns = catalog.columns(session, relation)
    return [kind_of(part).field_sql(session, part, _column_for(part, columns, relation)) for part in parts]


def record_bytes(encoding: Encoding) -> int:
    """An upper bound on a row's size, packed or encoded."""
    return sum(part.row_bytes for part in encoding.parts)


def _column_for(part: Part, columns: Sequence[Column], relation: Relation) -> Column:
    column = next((column for column in columns if column.name == part.name), None)
    if column is None:
        raise catalog.missing_column(columns, part.name, relation, "The model was trained with it.")
    if not column.readable:
        message = f'permission denied for column "{column.name}" of table {relation}'
        raise PgKerasError(errors.INSUFFICIENT_PRIVILEGE, message, "The model was trained with it.")
    kind_of(part).check_type(part, column, relation)
    return column


def joined_fields(fields: Sequence[str]) -> str:
    """A balanced tree, since a chain would copy its first field once for every other."""
    if len(fields) == 1:
        return fields[0]
    middle = len(fields) // 2
    return f"({joined_fields(fields[:middle])} || {joined_fields(fields[middle:])})"
