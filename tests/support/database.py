"""A connection to the server under test, with short ways to ask it things."""

from types import SimpleNamespace

import psycopg2
import pytest
from psycopg2.extensions import quote_ident


class Database:
    """An autocommit connection. With a schema, its search_path is that schema, then madlib."""

    def __init__(self, dsn, schema=None):
        self.dsn = dsn
        self.connection = psycopg2.connect(dsn, client_encoding="UTF8")
        self.connection.autocommit = True
        self.notices = []
        # psycopg2 would trim a list to its last 50 items.
        self.connection.notices = SimpleNamespace(append=self.notices.append)
        self.version_number = self.connection.server_version
        self.is_greenplum = "Greenplum" in self.value("SELECT version()")
        self.schema = None
        if schema:
            self.use_schema(schema)

    def use_schema(self, schema):
        self.schema = schema
        self.run(f"SET search_path = {self.quote(schema)}, madlib")

    def quote(self, name):
        return quote_ident(name, self.connection)

    def run(self, sql, params=None):
        with self.connection.cursor() as cursor:
            cursor.execute(sql, params)

    def rows(self, sql, params=None):
        with self.connection.cursor() as cursor:
            cursor.execute(sql, params)
            return cursor.fetchall()

    def dicts(self, sql, params=None):
        with self.connection.cursor() as cursor:
            cursor.execute(sql, params)
            names = [column.name for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor]

    def column(self, sql, params=None):
        """The values of a query that has exactly one column."""
        return [value for (value,) in self.rows(sql, params)]

    def value(self, sql, params=None):
        """The value of a query that has exactly one row and one column."""
        (value,) = self.column(sql, params)
        return value

    def error(self, sql, params=None):
        """The diagnostics of a statement that must fail, and without a traceback."""
        with pytest.raises(psycopg2.Error) as failure:
            self.run(sql, params)
        diag = failure.value.diag
        for text in diag.message_primary, diag.message_detail, diag.context:
            assert "Traceback" not in (text or ""), str(failure.value)
        return diag

    def close(self):
        self.connection.close()
