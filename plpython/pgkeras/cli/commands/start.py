"""`pgkeras start`"""

from argparse import ArgumentParser, Namespace

from pgkeras.cli import options


def configure(parser: ArgumentParser) -> None:
    options.add_private_server(parser)


def run(arguments: Namespace) -> None:
    server = options.start_private_server(arguments)
    server.create_extension()
    print(server.dsn)
