"""Quoting, and reading a table's name as SQL reads it."""

from __future__ import annotations

import functools
import re
import string
from dataclasses import dataclass

from pgkeras import errors
from pgkeras.db.session import Session
from pgkeras.db.snapshots import StaleNameError
from pgkeras.errors import PgKerasError

MAX_NAME_BYTES = 63

_PART = r'\s*(?:"((?:[^"]|"")+)"|([^\s".,;()\'`]+))\s*'
_NAME = re.compile(rf"(?:{_PART}\.)?{_PART}")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_READABLE_RELKINDS = "rpvmf"

# Casts of regclass and the privilege functions read the present catalogue, while its tables show the snapshot's.
_NAMESAKES = """
SELECT c.oid::bigint AS oid, relkind::text AS kind, relnamespace = pg_my_temp_schema() AS temporary,
       (SELECT nspname FROM pg_namespace WHERE oid = relnamespace) AS schema, relname AS name,
       nullif(nullif(c.oid::regclass::text, quote_ident(relname)), (
           SELECT format('%I.%I', nspname, relname) FROM pg_namespace WHERE oid = relnamespace
       )) AS present_name
FROM pg_class c WHERE relname = $1::name
"""
_IS_UNCHANGED = """
SELECT 1 WHERE $2::regclass::oid = $1::oid AND NOT EXISTS (
    SELECT 1 FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
                                     AND has_column_privilege(attrelid, attnum, 'SELECT') IS NULL
)
"""


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Return a string constant that means the same whether standard_conforming_strings is on or off."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def shown(name: str) -> str:
    """Return a name as a user would type it, for hints."""
    return name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) else identifier(name)


@dataclass(frozen=True)
class Table:
    schema: str
    name: str

    @property
    def sql(self) -> str:
        return f"{identifier(self.schema)}.{identifier(self.name)}"

    def __str__(self) -> str:
        return f"{shown(self.schema)}.{shown(self.name)}"

    def sibling(self, suffix: str) -> Table:
        return Table(self.schema, self.name + suffix)


@dataclass(frozen=True)
class Relation(Table):
    """A table that exists. `relkind` is that of pg_class."""

    oid: int
    relkind: str
    present_name: str | None = None
    """This is regclass's spelling of the table, if it was renamed or dropped after the snapshot."""

    is_steady = False
    """This says whether every scan is known to give the same rows, whatever the relkind."""
    comes_once = False
    """This says whether a second scan must be avoided, since it would run a user's query again."""

    @property
    def sql(self) -> str:
        if self.present_name and self.present_name.isdigit():
            raise StaleNameError(self)
        return self.present_name or super().sql

    @property
    def only_sql(self) -> str:
        """Return a FROM item for the table without the tables that inherit from it, unless those are its partitions."""
        return self.sql if self.relkind == "p" else f"ONLY {self.sql}"


@dataclass(frozen=True)
class Destination(Table):
    """A table to write."""

    replace: bool
    """This says whether an existing table may be replaced."""

    def sibling(self, suffix: str) -> Destination:
        return Destination(self.schema, self.name + suffix, self.replace)


@functools.lru_cache(maxsize=64)  # Each row's prediction names its model again.
def split_name(text: str) -> tuple[str | None, str] | None:
    """Return the schema and the name in `text`, or None if SQL would not read it as a name."""
    match = _NAME.fullmatch(text)
    if match is None:
        return None
    quoted_schema, bare_schema, quoted_name, bare_name = match.groups(default="")
    return _unquoted(quoted_schema, bare_schema) or None, _unquoted(quoted_name, bare_name)


def _unquoted(quoted: str, bare: str) -> str:
    return quoted.replace('""', '"') if quoted else bare.translate(_ASCII_LOWER)


def find(session: Session, table: Table) -> Relation | None:
    return _first_in(session, [table.schema], table.name)


def find_sibling(session: Session, table: Table, suffix: str) -> Relation | None:
    """Find a model's companion.

    It must be a plain table, since a view under its name could read what the caller may not.
    """
    relation = find(session, table.sibling(suffix))
    return relation if relation and relation.relkind == "r" else None


def denial_sql(table: Relation) -> str:
    """Return SQL that names the table if the caller may not read it. A Greenplum segment makes no such check itself."""
    allowed = f"has_schema_privilege({literal(table.schema)}, 'USAGE') AND has_table_privilege({table.oid}, 'SELECT')"
    return f"CASE WHEN NOT ({allowed}) THEN {literal(str(table))} END"


def refuse_denied(table: str | None) -> None:
    if table:
        raise PgKerasError(errors.INSUFFICIENT_PRIVILEGE, f"permission denied for table {table}")


def look_up(session: Session, text: str | None, role: str = "input") -> Relation | None:
    """Return the relation that `text` means on the caller's search path."""
    schema, name = _parse(text, role)
    return _first_in(session, [schema] if schema else session.schemas, name)


def existing(session: Session, text: str | None, what: str = "table") -> Relation:
    """Return the table or view to read, or raise an error. `what` names it in messages."""
    if text is None:
        raise _nameless("input", what)
    relation = look_up(session, text)
    if relation is None:
        raise _not_found(session, text, what)
    if relation.relkind not in _READABLE_RELKINDS:
        raise PgKerasError(errors.WRONG_OBJECT_TYPE, f"{what} '{text}' is not a table or a view")
    return relation


def hold(session: Session, table: Relation, mode: str | None = None) -> None:
    """Keep others from renaming, dropping or altering a table until the transaction ends, unless one already has.

    Without a `mode` the lock is a reader's, which preparing a query takes without any privilege on the table.
    """
    try:
        if mode:
            session.run(f"LOCK TABLE {table.only_sql} IN {mode} MODE")
        else:
            session.prepare(f"SELECT 1 FROM {table.sql}", [])
    except PgKerasError as error:
        raise StaleNameError(table) if error.sqlstate == errors.UNDEFINED_TABLE else error from None
    if not session.rows(_IS_UNCHANGED, table.oid, table.sql, keep_plan=True):
        raise StaleNameError(table)


def destination(session: Session, text: str | None, longest_suffix: str = "", replace: bool = False) -> Destination:
    """Return where CREATE TABLE would put `text`. It is checked now, so that no work is wasted."""
    schema, name = _parse(text, "output")
    if replace and (found := _first_in(session, [schema or str(session.creation_schema)], name)):
        return Destination(found.schema, found.name, replace)
    room = MAX_NAME_BYTES - len(longest_suffix)
    if session.value("SELECT octet_length($1)", name) > room:
        raise PgKerasError(
            errors.NAME_TOO_LONG,
            f'the name "{name}" is longer than the limit of {room} bytes',
            f'It must leave room for the suffix "{longest_suffix}".' if longest_suffix else None,
        )
    if schema is None and session.creation_schema in (None, "pg_catalog"):
        raise PgKerasError(
            errors.UNDEFINED_SCHEMA,
            "no schema has been selected to create in",
            _search_path(session),
            f"Qualify the name with a schema, such as '{Table('public', name)}'.",
        )
    schema = schema or str(session.creation_schema)
    if schema != "pg_temp" and not session.value("SELECT has_schema_privilege($1, 'CREATE')", schema):
        raise PgKerasError(
            errors.INSUFFICIENT_PRIVILEGE,
            f"permission denied for schema {shown(schema)}",
            f'The table "{name}" would be created there.',
            "Qualify the name with a schema in which you have the CREATE privilege.",
        )
    return Destination(schema, name, replace)


def require_absent(session: Session, table: Table, hint: str | None = None) -> None:
    if find(session, table):
        raise PgKerasError(errors.DUPLICATE_TABLE, f"table {table} already exists", hint=hint)


def _parse(text: str | None, role: str) -> tuple[str | None, str]:
    if text is None or not text.strip():
        raise _nameless(role, "table")
    parts = split_name(text)
    if parts is None:
        raise PgKerasError(
            errors.INVALID_NAME,
            f"'{text}' is not a table name",
            hint="Write name or schema.name, with double quotes round spaces or capitals. "
            "A source of madlib_fit and its family can also be one SELECT.",
        )
    return parts


def _first_in(session: Session, schemas: list[str], name: str) -> Relation | None:
    rows = session.rows(_NAMESAKES, name, keep_plan=True)
    # A snapshot can show a renamed table beside the table that has since taken its name.
    rows.sort(key=lambda row: bool(row["present_name"]))
    for schema in schemas:
        for row in rows:
            if row["schema"] == schema or (schema == "pg_temp" and row["temporary"]):
                return Relation(row["schema"], row["name"], row["oid"], row["kind"], row["present_name"])
    return None


def _nameless(role: str, what: str) -> PgKerasError:
    """Return the error for a missing table name, in MADlib's words, which scripts look for."""
    return PgKerasError(
        errors.INVALID_NAME,
        f"NULL/empty {role} table name",
        f"No name was given for the {what}.",
        f"Pass it as a string, such as 'my_{what.split()[-1]}'. A subquery that finds no row gives NULL.",
    )


def _not_found(session: Session, text: str, what: str) -> PgKerasError:
    schema, name = _parse(text, "input")
    if not schema and all(each.startswith(("pg_catalog", "pg_temp")) for each in session.schemas if each):
        return _hidden_by_fixed_path(session, text, what, name)
    detail = None if schema else _search_path(session)
    similar = _similar_name(session, name)
    hint = f"Did you mean '{similar}'?" if similar else None
    return PgKerasError(errors.UNDEFINED_TABLE, f"{what} '{text}' does not exist", detail, hint)


def _hidden_by_fixed_path(session: Session, text: str, what: str, name: str) -> PgKerasError:
    return PgKerasError(
        errors.UNDEFINED_TABLE,
        f"{what} '{text}' does not exist",
        f"{_search_path(session)} So does the server while it restores a dump, "
        "and from PostgreSQL 17 on, while it creates or refreshes a materialized view.",
        f"Write the name with its schema: '{_similar_name(session, name) or Table('public', name)}'.",
    )


def _search_path(session: Session) -> str:
    path = ", ".join(shown(schema) for schema in session.schemas if schema)
    return f"The search_path of this call is: {path}. A calling function's SET search_path replaces the connection's."


def _similar_name(session: Session, name: str) -> Table | None:
    rows = session.rows(
        """SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
           WHERE lower(relname) = lower($1) AND strpos($2, relkind::text) > 0 AND has_schema_privilege(n.oid, 'USAGE')
           ORDER BY nspname = ANY($3) DESC, 1, 2 LIMIT 1""",
        name,
        _READABLE_RELKINDS,
        session.schemas,
    )
    return Table(rows[0]["nspname"], rows[0]["relname"]) if rows else None
