"""A relation's columns, and the class of each column's type."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pgkeras.columns.spec import TypeName
from pgkeras.db.names import Relation, identifier, split_name
from pgkeras.db.session import Session
from pgkeras.errors import DUPLICATE_COLUMN, UNDEFINED_COLUMN, PgKerasError, did_you_mean

INTEGER_TYPES = ("int2", "int4", "int8")
FLOAT_TYPES = ("float4", "float8")
NUMBER_TYPES = (*INTEGER_TYPES, *FLOAT_TYPES, "numeric")
TIME_TYPES = ("date", "timestamp", "timestamptz")
TEXT_TYPES = ("text", "varchar", "bpchar")
_MAX_LISTED = 20
_LONG_SPELLINGS = {
    "float8": "double precision",
    "varchar": "character varying",
    "timestamp": "timestamp without time zone",
    "timestamptz": "timestamp with time zone",
}
_VECTOR_TYPES = ("vector", "halfvec")
_WORD = re.compile(r'"(?:[^"]|"")+"|[\w$.]+')

_TABLE_ATTRIBUTES = """
SELECT attnum, attname, atttypid, atttypmod, has_column_privilege(attrelid, attnum, 'SELECT') AS readable,
       EXISTS (SELECT 1 FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY(conkey)) AS key
FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
"""
_RESULT_ATTRIBUTES = """
SELECT attnum, $1[attnum] AS attname, $2[attnum]::oid AS atttypid, $3[attnum]::int AS atttypmod, true AS readable,
       false AS key
FROM generate_subscripts($1, 1) attnum
"""
# This follows domains down to their base type, and an array to its element.
_COLUMNS = """
WITH RECURSIVE resolved(attnum, type, depth, is_array) AS (
    SELECT attnum, atttypid, 0, false FROM ({attributes}) a
    UNION ALL
    SELECT attnum, CASE WHEN typtype = 'd' THEN typbasetype ELSE typelem END, depth + 1, is_array OR typtype <> 'd'
    FROM resolved JOIN pg_type t ON t.oid = type WHERE typtype = 'd' OR typcategory = 'A'
)
SELECT DISTINCT ON (a.attnum)
       a.*, format_type(atttypid, atttypmod) AS type_sql, nspname, declared.typname,
       base.typname AS base, base.typcategory::text AS category, is_array
FROM ({attributes}) a JOIN resolved r ON r.attnum = a.attnum JOIN pg_type base ON base.oid = r.type
JOIN pg_type declared ON declared.oid = atttypid JOIN pg_namespace n ON n.oid = declared.typnamespace
ORDER BY a.attnum, depth DESC
"""


@dataclass(frozen=True)
class Column:
    name: str
    type_sql: str
    type: TypeName
    base: str
    """This is pg_type.typname of the type under any domain. For an array, it is that of the elements."""
    type_class: str
    """This is number, time, category, array (of numbers) or other."""
    is_array: bool
    in_primary_key: bool
    readable: bool
    expression: str | None = None
    """If set, this SQL computes the column from others."""
    has_names: bool = False
    """This says whether the values, or an array's elements, are strings or the labels of an enum."""
    is_amount: bool = False
    """This says whether its numbers are known to count or measure something, and so are no ids."""

    @property
    def sql(self) -> str:
        return self.expression or identifier(self.name)

    @property
    def value_sql(self) -> str:
        """Return SQL for the value, with NULL in the place of NaN."""
        may_be_nan = self.type_class == "number" and self.base not in INTEGER_TYPES
        return f"nullif({self.sql}, 'NaN'::{self.base})" if may_be_nan else self.sql


@dataclass(frozen=True)
class Subquery(Relation):
    """Rows that the catalogue does not know, and that are otherwise read like those of a view."""

    query: str = ""
    columns: tuple[Column, ...] = ()

    @classmethod
    def of(cls, query: str, columns: Iterable[Column], shown_as: str) -> Subquery:
        return cls("", shown_as, 0, "v", query=query, columns=tuple(columns))

    @property
    def sql(self) -> str:
        return f"({self.query}) source"

    def __str__(self) -> str:
        return self.name


class Stream(Subquery):
    comes_once = True


def columns(session: Session, relation: Relation) -> list[Column]:
    if isinstance(relation, Subquery):
        return list(relation.columns)
    return _described(session, _TABLE_ATTRIBUTES, relation.oid)


def result_columns(session: Session, result: Any) -> list[Column]:
    """Describe the columns of a result that plpy returned."""
    for name, count in Counter(result.colnames()).items():
        if count > 1:
            raise PgKerasError(DUPLICATE_COLUMN, f'column "{name}" specified more than once')
    attributes = (list(map(str, each)) for each in (result.colnames(), result.coltypes(), result.coltypmods()))
    return _described(session, _RESULT_ATTRIBUTES, *attributes)


def _described(session: Session, attributes: str, *arguments: Any) -> list[Column]:
    return [
        Column(
            row["attname"],
            row["type_sql"],
            TypeName(row["nspname"], row["typname"], row["atttypmod"]),
            row["base"],
            type_class_of(row["base"], row["category"], row["is_array"]),
            row["is_array"],
            row["key"],
            row["readable"],
            has_names=row["category"] in "ES",
        )
        for row in session.rows(_COLUMNS.format(attributes=attributes), *arguments)
    ]


def column_names(session: Session, relation: Relation) -> list[str]:
    if isinstance(relation, Subquery):
        return [column.name for column in relation.columns]
    rows = session.rows(
        "SELECT attname FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        relation.oid,
        keep_plan=True,
    )
    return [row["attname"] for row in rows]


def pick(candidates: Sequence[Column], name: str | None, relation: Relation, argument: str = "a column") -> Column:
    """Return the column that a user means: the one with exactly this name, or else the one that SQL would read."""
    by_name = {column.name: column for column in candidates}
    if name is None:
        listed = ", ".join(list(by_name)[:_MAX_LISTED])
        hint = f"Pass the name of a column as a string. Those of {relation} include: {listed}."
        raise PgKerasError(UNDEFINED_COLUMN, f"the name given for {argument} is NULL", hint=hint)
    if name in by_name:
        return by_name[name]
    schema, folded = split_name(name) or (None, "")
    if schema is None and folded in by_name:
        return by_name[folded]
    error = missing_column(candidates, name, relation)
    words = _WORD.findall(name)
    uses_column = any((split_name(word) or (None, None))[1] in by_name for word in words)
    # Several words that resemble a column's name, and use no column, are more likely that name misspelt.
    if words and words != [name.strip()] and (uses_column or not error.hint):
        error.message = f'"{name}" is not a column of {relation}'
        error.detail = "pgkeras takes the names of columns, and never runs an argument as SQL."
        error.hint = "Compute an expression in a view, and name the view's column."
    raise error


def require_columns(session: Session, relation: Relation, names: Iterable[str], detail: str) -> None:
    present = columns(session, relation)
    for name in names:
        if name not in {column.name for column in present}:
            raise missing_column(present, name, relation, detail)


def label_key(column: Column, label_type: str) -> Callable[[str], Decimal | str]:
    """Return the key by which the column's labels and a model's are compared.

    Numbers go by value, so 1.0 is the class 1.
    """
    if label_type == "citext":
        return str.lower
    return Decimal if column.type_class == "number" and label_type in NUMBER_TYPES else str


def missing_column(
    candidates: Sequence[Column], name: str, relation: Relation, detail: str | None = None
) -> PgKerasError:
    hint = did_you_mean(name, (column.name for column in candidates))
    return PgKerasError(UNDEFINED_COLUMN, f'column "{name}" does not exist in {relation}', detail, hint)


def type_sql(session: Session, name: TypeName) -> str | None:
    """Return a stored type's SQL spelling, taken from the catalogue because stored text is untrusted."""
    spelling = session.value(
        """SELECT format_type(t.oid, $3::int) FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace
           WHERE nspname = $1::name AND typname = $2::name""",
        name.schema,
        name.name,
        name.modifier,
    )
    return None if spelling is None else str(spelling)


def is_foreign_key(session: Session, relation: Relation, name: str) -> bool:
    """Return whether the column by itself refers to another table's key."""
    query = """SELECT count(*) > 0 FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid
               WHERE conkey = ARRAY[attnum] AND conrelid = $1::oid AND contype = 'f' AND attname = $2"""
    return bool(session.value(query, relation.oid, name))


def spelt_type(sql_type: str) -> str:
    """Spell a type's name as the catalogue does."""
    element, bracket, rest = sql_type.partition("[")
    return _LONG_SPELLINGS.get(element, element) + bracket + rest


def is_text(column: Column) -> bool:
    return column.base in (*TEXT_TYPES, "citext") and not column.is_array


def type_class_of(base: str, category: str, is_array: bool) -> str:
    if is_array:
        return "array" if base in NUMBER_TYPES else "other"
    if base in _VECTOR_TYPES:
        return "array"
    if base in NUMBER_TYPES:
        return "number"
    if base in TIME_TYPES:
        return "time"
    return "category" if category in "BES" else "other"
