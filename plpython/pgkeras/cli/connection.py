"""libpq's usual connection options, for the subcommands that talk to a server."""

from __future__ import annotations

import getpass
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager

import psycopg2
from psycopg2.extensions import connection as Connection
from psycopg2.extensions import make_dsn, parse_dsn

from pgkeras.cli.process import CommandError


def add_connection_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("connection options", "As for psql. PGHOST, ~/.pgpass and the like apply too.")
    group.add_argument("-d", "--dbname", help="database name, connection string or URI")
    group.add_argument("-h", "--host", help="server's host or socket directory")
    group.add_argument("-p", "--port", help="server's port")
    group.add_argument("-U", "--username", help="role to connect as")
    group.add_argument("-W", "--password", action="store_true", help="ask for a password")


@contextmanager
def connect(arguments: Namespace) -> Iterator[Connection]:
    """Open an autocommit connection, and close it when the block ends."""
    parameters = {"host": arguments.host, "port": arguments.port, "user": arguments.username}
    database = arguments.dbname or ""
    if "=" in database or database.startswith(("postgresql://", "postgres://")):
        parameters.update(parse_dsn(database))  # A connection string overrides the other options, as it does in psql.
    elif database:
        parameters["dbname"] = database
    if arguments.password:
        parameters["password"] = getpass.getpass()
    dsn = make_dsn(fallback_application_name="pgkeras", client_encoding="UTF8")
    with closing(psycopg2.connect(make_dsn(dsn, **parameters))) as connection:
        connection.autocommit = True
        try:
            yield connection
        except psycopg2.Error as error:  # The error's CONTEXT lines name only the extension's internals.
            raise CommandError(str(error).partition("\nCONTEXT:")[0]) from None
