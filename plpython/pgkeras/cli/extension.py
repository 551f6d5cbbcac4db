"""Calling the extension's functions, in whichever schema it was created."""

from __future__ import annotations

from typing import Any

from psycopg2.extensions import connection as Connection
from psycopg2.extras import RealDictCursor
from psycopg2.sql import SQL, Composable, Identifier, Literal

from pgkeras.cli.process import CommandError

Row = dict[str, Any]


class Extension:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        found = self.rows(
            SQL("""SELECT nspname FROM pg_catalog.pg_extension JOIN pg_catalog.pg_namespace n ON n.oid = extnamespace
                   WHERE extname = 'pgkeras'""")
        )
        if not found:
            message = f'the database "{connection.info.dbname}" does not have the pgkeras extension'
            raise CommandError(message, 'Choose another with --dbname, or run "pgkeras doctor".')
        self._schema = found[0]["nspname"]

    def call(self, function: str, *arguments: Any, **named: Any) -> Composable:
        """Return the SQL of a call. An argument is a value, or SQL already."""
        given = [*map(_as_sql, arguments)]
        given += [SQL("{} := {}").format(Identifier(name), _as_sql(value)) for name, value in named.items()]
        return SQL("{}({})").format(Identifier(self._schema, function), SQL(", ").join(given))

    def select(self, function: str, *arguments: Any, **named: Any) -> list[Row]:
        return self.rows(SQL("SELECT * FROM {}").format(self.call(function, *arguments, **named)))

    def rows(self, statement: Composable) -> list[Row]:
        with self.connection.cursor(cursor_factory=RealDictCursor) as cursor:
            cursor.execute(statement)
            return list(cursor) if cursor.description else []


def _as_sql(value: Any) -> Composable:
    return value if isinstance(value, Composable) else Literal(value)
