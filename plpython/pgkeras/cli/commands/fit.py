"""`pgkeras fit`"""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from tqdm import tqdm

from pgkeras.cli.connection import add_connection_options, connect
from pgkeras.cli.extension import Extension

_STEP_SECONDS = 1


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="the table, view or query to learn from")
    parser.add_argument("model", metavar="MODEL", help="the model's table, as SQL names it")
    parser.add_argument("target", metavar="TARGET", nargs="?", help="the column to predict")
    parser.add_argument(
        "--set",
        metavar="NAME=VALUE",
        type=_argument,
        action="append",
        default=[],
        help="an argument of madlib_fit, such as epochs=50 or 'exclude={id,name}'; may be repeated",
    )
    parser.add_argument(
        "--checkpoint-seconds", metavar="N", type=float, default=60, help="how often to commit a checkpoint (60)"
    )
    add_connection_options(parser)


def run(arguments: Namespace) -> None:
    with connect(arguments) as connection, tqdm(desc="preparing", unit="epoch", disable=None, leave=False) as bar:
        extension, named = Extension(connection), dict(arguments.set)
        given = extension.call("_pgkeras_fit_arguments", arguments.source, arguments.model, arguments.target, **named)
        while True:
            (row,) = extension.select("_pgkeras_train", given, _STEP_SECONDS, arguments.checkpoint_seconds)
            reply = row["_pgkeras_train"]
            for notice in connection.notices:
                if not notice.partition(":  ")[2].startswith("epoch "):  # The bar shows the epochs.
                    bar.write(notice.partition("\nCONTEXT:")[0].rstrip(), sys.stderr)
            connection.notices.clear()
            if "result" in reply:
                break
            bar.total, bar.n = reply["epochs"], reply["epoch"]
            bar.set_description_str(reply["progress"])
    print(json.dumps(reply["result"]))


def _argument(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"'{text}' is not of the form NAME=VALUE")
    return name.strip(), value
