"""Picking the subcommand, and reporting its failure in a few lines."""

from __future__ import annotations

import argparse
import importlib
import sys

import psycopg2

from pgkeras import __version__, telemetry
from pgkeras.cli.process import reporting_failures

# Each module of pgkeras.cli.commands has configure(parser) and run(arguments). Only the chosen one is imported.
COMMANDS = {
    "demo": ("demo", "train and apply a model on a private server"),
    "start": ("start", "start the private server and print its DSN"),
    "psql": ("psql", "open psql on the private server"),
    "stop": ("stop", "stop the private servers"),
    "install": ("install", "install the extension into an existing server"),
    "uninstall": ("uninstall", "remove the extension from an existing server"),
    "doctor": ("doctor", "report a server's versions, and name what is broken with its fix"),
    "relink": ("relink", "point a database's functions at this server's library, after pg_upgrade"),
    "fit": ("fit", "train a model with a progress bar and checkpoints, or go on from the last one"),
    "export": ("export_model", "write a model to a .keras file"),
    "import": ("import_model", "store a .keras or .h5 file as a model"),
    "load-images": ("load_images", "make a table of a folder's images, with a subfolder for each label"),
    "encoder": ("encoder", "store a pretrained text or image encoder, from the Hugging Face Hub or a folder"),
    "report": ("report", "write an HTML page on how a model learnt and how it does"),
}


def main() -> None:
    telemetry.turn_off()
    parser = argparse.ArgumentParser(prog="pgkeras", description="Keras models inside PostgreSQL and Greenplum.")
    parser.add_argument("--version", action="version", version=f"pgkeras {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module_name, summary) in COMMANDS.items():
        # As in psql, -h is left free to mean the host.
        subparser = subparsers.add_parser(name, help=summary, description=summary, add_help=False)
        subparser.add_argument("-?", "--help", action="help", help="show this help and exit")
        if sys.argv[1:2] == [name]:
            command = importlib.import_module(f"pgkeras.cli.commands.{module_name}")
            command.configure(subparser)
    arguments = parser.parse_args()
    with reporting_failures(psycopg2.Error):
        command.run(arguments)
