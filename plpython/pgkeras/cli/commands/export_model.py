"""`pgkeras export`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from pgkeras.cli.connection import add_connection_options, connect
from pgkeras.cli.extension import Extension
from pgkeras.cli.process import say
from pgkeras.cli.transfer import download, new_file


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's table, as SQL names it")
    parser.add_argument("file", metavar="FILE", type=Path, help="the file to write; Keras needs it to end in .keras")
    parser.add_argument("--replace", action="store_true", help="overwrite FILE if it exists")
    add_connection_options(parser)


def run(arguments: Namespace) -> None:
    with new_file(arguments.file, arguments.replace) as file, connect(arguments) as connection:
        extension = Extension(connection)
        download(extension, extension.call("madlib_export", arguments.model), file)
    say(f"Wrote {arguments.file} ({arguments.file.stat().st_size:,} bytes).")
