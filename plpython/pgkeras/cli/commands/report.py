"""`pgkeras report`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from psycopg2.extensions import set_wait_callback
from psycopg2.extras import wait_select

from pgkeras.cli.connection import add_connection_options, connect
from pgkeras.cli.extension import Extension
from pgkeras.cli.process import say
from pgkeras.cli.report.data import gather
from pgkeras.cli.report.page import render
from pgkeras.cli.transfer import new_file


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="the model's table, as SQL names it")
    parser.add_argument(
        "--on", metavar="SOURCE", help="a table, view or query to evaluate the model on; without the target, for drift"
    )
    parser.add_argument(
        "-o", "--output", metavar="FILE", type=Path, default=Path("report.html"), help="default: %(default)s"
    )
    parser.add_argument("--replace", action="store_true", help="overwrite FILE if it exists")
    add_connection_options(parser)


def run(arguments: Namespace) -> None:
    set_wait_callback(wait_select)  # This lets Ctrl-C cancel a long query.
    with new_file(arguments.output, arguments.replace) as file, connect(arguments) as connection:
        file.write(render(gather(Extension(connection), arguments.model, arguments.on)).encode())
    say(f"Wrote {arguments.output}.")
