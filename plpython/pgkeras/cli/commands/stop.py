"""`pgkeras stop`"""

from argparse import ArgumentParser, Namespace

from pgkeras.cli.private_server import VERSIONS, PrivateServer


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--delete", action="store_true", help="delete them too, with their data")


def run(arguments: Namespace) -> None:
    for server in map(PrivateServer, VERSIONS):
        server.stop()
        if arguments.delete:
            server.delete()
