"""`pgkeras relink`"""

from argparse import ArgumentParser, Namespace

from psycopg2.sql import SQL

from pgkeras.cli import linking
from pgkeras.cli.connection import add_connection_options, connect
from pgkeras.cli.extension import Extension
from pgkeras.cli.process import CommandError, say


def configure(parser: ArgumentParser) -> None:
    add_connection_options(parser)


def run(arguments: Namespace) -> None:
    with connect(arguments) as connection, connection:
        extension = Extension(connection)
        library = linking.installed_library(connection)
        if library is None:
            raise CommandError(
                "cannot tell where this server's pgkeras library is",
                'Run "pgkeras install" for this server, and connect as a superuser. Greenplum needs no relinking.',
            )
        definitions = linking.relinked_definitions(connection, library)
        for definition in definitions:
            extension.rows(SQL(definition))
    say(f"{len(definitions)} functions were changed. New connections use {library}")
