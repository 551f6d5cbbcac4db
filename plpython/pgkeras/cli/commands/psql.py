"""`pgkeras psql`"""

from argparse import ArgumentParser, Namespace

from pgkeras.cli import options
from pgkeras.cli.process import become


def configure(parser: ArgumentParser) -> None:
    options.add_private_server(parser)
    parser.add_argument("psql_arguments", nargs="*", metavar="-- ARGUMENT", help="passed on to psql")


def run(arguments: Namespace) -> None:
    server = options.start_private_server(arguments)
    server.create_extension()
    become(server.bin / "psql", "--dbname", server.dsn, *arguments.psql_arguments, variables={})
