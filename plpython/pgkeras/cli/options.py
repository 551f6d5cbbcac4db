"""Options that several subcommands share, each with the code that acts on it."""

from __future__ import annotations

import os
import shutil
from argparse import ArgumentParser, Namespace
from pathlib import Path

from pgkeras.cli import environments
from pgkeras.cli.locations import default_prefix
from pgkeras.cli.private_server import VERSIONS, PrivateServer
from pgkeras.cli.process import CommandError, run

_LIST_WHAT_IS_MISSING = """
import importlib.util, sys
missing = [name for name in ("tensorflow", "keras", "numpy", "h5py", "dill", "optuna", "orjson")
           if not importlib.util.find_spec(name)]
print(", ".join(["Python 3.11 or later"] if sys.version_info < (3, 11) else missing))
"""


def add_pg_config(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--pg-config",
        default=os.environ.get("PG_CONFIG") or "pg_config",
        metavar="PATH",
        help="the server's pg_config (default: $PG_CONFIG, or the one on PATH)",
    )


def add_worker(parser: ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--gpu", action="store_true", help="give the worker TensorFlow with CUDA")
    choice.add_argument("--worker-python", metavar="PATH", help="run the worker on this Python, and build none")


def worker_python(arguments: Namespace, prefix: Path) -> Path:
    if not arguments.worker_python:
        return environments.worker_python(prefix, arguments.gpu)
    found = shutil.which(arguments.worker_python)
    if not found:
        raise CommandError(f'cannot run "{arguments.worker_python}"')
    python = Path(os.path.abspath(found))  # Following links would lead out of a virtual environment.
    if missing := run(python, "-I", "-c", _LIST_WHAT_IS_MISSING).strip():
        raise CommandError(f"{python} lacks {missing}", "Leave out --worker-python, and pgkeras builds an environment.")
    return python


def add_private_server(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--pg-version", type=int, choices=VERSIONS, default=VERSIONS[-1], help="of PostgreSQL (default: %(default)s)"
    )
    add_worker(parser)


def start_private_server(arguments: Namespace) -> PrivateServer:
    server = PrivateServer(arguments.pg_version)
    server.start(worker_python(arguments, default_prefix()))
    return server
