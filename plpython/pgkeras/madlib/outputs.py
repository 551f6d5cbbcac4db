"""Writing the small tables that MADlib's functions leave: each column is stated once, with its type and its value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pgkeras.db import carrier, catalog, names, tables
from pgkeras.db.names import Destination, Table
from pgkeras.db.ownership import Purpose
from pgkeras.db.session import Session
from pgkeras.db.summaries import CLASS_VALUES
from pgkeras.spec.encoding import Encoding


class OutputRow:
    """A row, with the SQL type of each column."""

    def __init__(self) -> None:
        self.columns: dict[str, str] = {}
        self.values: dict[str, Any] = {}

    def add(self, sql_type: str, /, **values: Any) -> OutputRow:
        self.columns.update(dict.fromkeys(values, sql_type))
        self.values.update(values)
        return self


def new_table(session: Session, name: str | None, suffix: str = "") -> Destination:
    """Return where an output goes. Neither it nor its sibling with `suffix` may exist."""
    table = names.destination(session, name, suffix)
    for each in dict.fromkeys(("", suffix)):
        names.require_absent(session, table.sibling(each), "Drop it first, or choose another name.")
    return table


def write(session: Session, table: Table, rows: Sequence[OutputRow], constraint: str | None = None) -> None:
    """Create the table with these rows."""
    tables.create(session, table, rows[0].columns)
    if constraint:
        tables.add_constraint(session, table, constraint)
    append(session, table, rows)


def rewrite(session: Session, table: Destination, purpose: Purpose, rows: Sequence[OutputRow]) -> None:
    """Create or replace a table with these rows, and mark it so that a later call may replace it."""
    tables.make_empty(session, table, purpose, rows[0].columns)
    append(session, table, rows)


def append(session: Session, table: Table, rows: Sequence[OutputRow]) -> None:
    insert = carrier.inserter(session, table, rows[0].columns)
    with insert.forcing():
        for row in rows:
            insert.run(*row.values.values())


def advance_serial(session: Session, table: Table, column: str, value: int) -> None:
    """Move a serial's sequence past the keys.

    The keys were given explicitly, since segments would draw them in any order.
    """
    session.value("SELECT setval(pg_get_serial_sequence($1, $2), $3)", table.sql, column, value)


def next_serial(session: Session, table: Table, column: str) -> int:
    return int(session.value("SELECT nextval(pg_get_serial_sequence($1, $2))", table.sql, column))


def add_varnames(row: OutputRow, encoding: Encoding) -> None:
    row.add("text[]", dependent_varname=[target.name for target in encoding.targets])
    row.add("text[]", independent_varname=[feature.name for feature in encoding.features])


def add_class_values(session: Session, row: OutputRow, encoding: Encoding, types: Sequence[str]) -> None:
    """Add the class values to a summary row.

    `types` are those of the dependent columns, and an array column gets NULL.
    """
    for target, type_name in zip(encoding.targets, types):
        labels: list[Any] | None = None
        if target.IS_CLASS:
            sql_type = f"{catalog.type_sql(session, target.label_type.declared)}[]"
            labels = list(target.texts)
            if target.label_type.base == "bool":  # PL/Python would take the text "false" for true.
                labels = [None if label is None else label == "true" for label in labels]
        else:
            sql_type = session.value("SELECT $1::regtype::text", type_name)
        row.add(sql_type, **{target.name + CLASS_VALUES: labels})
